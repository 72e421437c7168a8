"""A disposable disk cache of arrays, keyed by what they were computed from."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from mfnb.core.arrays import Floats
from mfnb.core.progress import part_of
from mfnb.core.threads import blocks, thread_map
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.landscape import Landscape, fingerprint

Arrays = dict[str, Floats]
_MOST_BYTES = 5_000_000_000
_CHUNK = 256


def cache_folder() -> Path:
    """`MFNB_CACHE`, or the user's cache folder. It may be deleted at any time."""
    return Path(os.environ.get("MFNB_CACHE") or user_cache_path("mfnb")) / "descriptors"


def cached(landscape: Landscape, settings: str, compute: Callable[[], Arrays]) -> Arrays:
    """Arrays for a whole landscape, from memory, else from disk, else computed. `settings` names the method."""
    if settings not in landscape.memo:
        landscape.require_structures()
        landscape.memo[settings] = from_disk(landscape.fingerprint + settings, compute)
    return dict(landscape.memo[settings])


def cached_rows(landscape: Landscape, settings: str, describe: Callable[[Crystal], Floats], label: str) -> Floats:
    """One row per crystal, saved in chunks, so that interrupted work and a grown landscape lose little."""

    def chunk(part: slice) -> Floats:
        crystals = landscape.crystals[part]

        def compute() -> Arrays:
            with part_of(label, part.start, len(landscape)):
                return {"rows": np.array(thread_map(describe, crystals, label), np.float32)}

        return from_disk(fingerprint(crystals) + settings, compute)["rows"]

    if settings not in landscape.memo:
        landscape.require_structures()
        landscape.memo[settings] = np.concatenate([chunk(part) for part in blocks(len(landscape), _CHUNK)])
    return np.asarray(landscape.memo[settings])


def from_disk(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays saved under a key, or else computed and saved."""
    path = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file, np.load(file) as saved:
        arrays = dict(saved)
        with suppress(OSError):
            path.touch()
        return arrays
    arrays = compute()
    with suppress(OSError):  # a full or read-only disk only costs time
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            np.savez(Path(scratch, path.name), **arrays)  # type: ignore[arg-type]
            Path(scratch, path.name).replace(path)
        _drop_oldest(path.parent)
    return arrays


def _drop_oldest(folder: Path) -> None:
    total = 0
    for status, path in sorted(((p.stat(), p) for p in folder.glob("*.npz")), key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > _MOST_BYTES:
            path.unlink()

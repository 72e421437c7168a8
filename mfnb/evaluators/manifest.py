"""The list of jobs in a batch folder."""

import json
import uuid
from pathlib import Path
from typing import NamedTuple

from mfnb.errors import InputError

MANIFEST = "manifest.json"
FORMAT = 2


class Entry(NamedTuple):
    """One job of a batch."""

    folder: str
    property: str
    level: str
    id: str  # of the crystal; a gas-phase job's molecule was cut from it
    molecule: str = ""  # the name of a gas-phase job's species
    species: str = ""  # its key; empty in format 1, which knew only formulas
    charge: int | None = None


class Manifest(NamedTuple):
    """A batch. Its `token` stays the same wherever the folder is moved or copied, and is empty in format 1."""

    token: str
    entries: list[Entry]


def write_manifest(folder: Path, entries: list[Entry]) -> None:
    """Describe a new batch in its `folder`."""
    described = {"format": FORMAT, "token": uuid.uuid4().hex, "jobs": [entry._asdict() for entry in entries]}
    (folder / MANIFEST).write_text(json.dumps(described, indent=1), "utf-8")


def read_manifest(folder: Path) -> Manifest:
    """The jobs of a batch `folder`, or `InputError`."""
    try:
        described = json.loads((folder / MANIFEST).read_bytes())
        entries = [Entry(**{name: job[name] for name in Entry._fields if name in job}) for job in described["jobs"]]
        return Manifest(token=str(described.get("token", "")), entries=entries)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder / MANIFEST} cannot be read ({error}). Give a folder that mfnb wrote.") from None

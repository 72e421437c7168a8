"""The study file: one SQLite database. All of the study's SQL is here; docs/architecture.md gives the format."""

from __future__ import annotations

import io
import json
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mfnb.core.arrays import Floats
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.landscape import COMPUTED_COLUMNS, Landscape, Origin
from mfnb.errors import InputError, StorageError, StudyExistsError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"mfnb")
_PATIENCE = 120  # seconds to wait for another writer

_SCHEMA = """
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE arrays (name TEXT PRIMARY KEY, npy BLOB NOT NULL);
CREATE TABLE crystals (row INTEGER PRIMARY KEY, id TEXT NOT NULL, cell BLOB, positions BLOB, numbers BLOB, masses BLOB);
CREATE TABLE columns (place INTEGER PRIMARY KEY, name TEXT NOT NULL, dtype TEXT NOT NULL, content NOT NULL);
CREATE TABLE observations (
    serial INTEGER PRIMARY KEY, property TEXT NOT NULL, level TEXT NOT NULL, id TEXT NOT NULL,
    value REAL, error REAL NOT NULL, total INTEGER NOT NULL, cost REAL, source TEXT NOT NULL,
    time TEXT NOT NULL, supersedes INTEGER REFERENCES observations);
CREATE TABLE jobs (
    property TEXT NOT NULL, level TEXT NOT NULL, id TEXT NOT NULL, state TEXT NOT NULL, reason TEXT NOT NULL,
    folder TEXT NOT NULL, PRIMARY KEY (property, level, id));
INSERT INTO settings VALUES ('revision', '0')
"""


class Observation(NamedTuple):
    """One entry of the history. `value` is None where one was withdrawn; `total` marks a total energy."""

    serial: int | None
    property: str
    level: str
    id: str
    value: float | None
    error: float
    total: bool
    cost: float | None
    source: str
    time: str = ""
    supersedes: int | None = None


class Job(NamedTuple):
    """A calculation without a value: its `state` is "pending", "failed" or "dropped"."""

    property: str
    level: str
    id: str
    state: str
    reason: str = ""
    folder: str = ""


class Store:
    """A connection to a study file, or to a study in memory if `path` is None. Safe to share between threads."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.lock = path, threading.RLock()
        with self._explained():
            address = path.as_uri() + "?mode=rw" if path else ":memory:"
            self._db = sqlite3.connect(address, _PATIENCE, isolation_level=None, check_same_thread=False, uri=True)
        self.close = weakref.finalize(self, self._db.close)

    @classmethod
    @contextmanager
    def creating(cls, path: Path | None) -> Iterator[Store]:
        """A new store inside its first transaction. If that fails, no file is left."""
        try:
            if path:
                path.touch(exist_ok=False)
        except FileExistsError:
            raise StudyExistsError(f"{path} already exists. Open it, or choose another name.") from None
        except OSError as error:
            raise InputError(f"{path} cannot be created ({error.strerror}). Choose another folder.") from None
        try:
            store = cls(path)
            with store.writing():
                for statement in _SCHEMA.split(";"):
                    store._db.execute(statement)
                store._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                store._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                yield store
        except BaseException:
            if path:
                path.unlink()
            raise

    @classmethod
    def open(cls, path: Path) -> Store:
        """An existing study file of a format that this version knows."""
        if not path.is_file():
            raise InputError(f"{path}: there is no such study. Check the path, or create the study.")
        store = cls(path)
        if store._read("PRAGMA application_id")[0][0] != APPLICATION_ID:
            raise InputError(f"{path} is not an mfnb study. Choose a file that mfnb created.")
        if (version := store._read("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, from a newer mfnb. Upgrade mfnb to open it.")
        return store

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"{self.path}: {error}. The study is as it was before this step. "
                "Check disk space, permissions and other programs that hold the file, then try again."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path} is damaged or not an mfnb study ({error}). Use another copy.") from error

    def _read(self, query: str, *parameters: object) -> list[Any]:
        with self.lock, self._explained():
            return self._db.execute(query, parameters).fetchall()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, which excludes other writers. Nested uses join the outer one."""
        with self.lock, self._explained():
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            try:
                changes = self._db.total_changes
                yield
                if self._db.total_changes > changes:
                    self._db.execute("UPDATE settings SET value = value + 1 WHERE key = 'revision'")
                self._db.execute("COMMIT")
            except BaseException:
                self._db.rollback()
                self.rollbacks += 1
                raise

    rollbacks = 0  # whoever caches what they read must forget it when this changes

    def setting(self, key: str, default: Any = None) -> Any:
        """A JSON value."""
        rows = self._read("SELECT value FROM settings WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else default

    def set_setting(self, key: str, value: Any) -> None:
        """Store a JSON value."""
        with self.writing():
            if self.setting(key) != value:
                self._db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, json.dumps(value)))

    def array(self, name: str) -> Floats:
        """A stored array."""
        return np.asarray(np.load(io.BytesIO(self._read("SELECT npy FROM arrays WHERE name = ?", name)[0][0])))

    def set_array(self, name: str, array: Floats) -> None:
        """Store an array of numbers."""
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        with self.writing():
            self._db.execute("INSERT OR REPLACE INTO arrays VALUES (?, ?)", (name, content.getvalue()))

    def observations(self, after: int = 0) -> list[Observation]:
        """The history from just after this serial number."""
        return list(map(Observation._make, self._read("SELECT * FROM observations WHERE serial > ?", after)))

    def append(self, observations: Iterable[Observation]) -> None:
        """Add to the history, which is never changed."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        rows = ((*entry[:9], now, entry.supersedes) for entry in observations)
        with self.writing():
            self._db.executemany("INSERT INTO observations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def jobs(self) -> list[Job]:
        """Every job without a value."""
        return list(map(Job._make, self._read("SELECT * FROM jobs ORDER BY rowid")))

    def change_jobs(self, put: Iterable[Job] = (), remove: Iterable[tuple[str, str, str]] = ()) -> None:
        """Add or replace some jobs, and remove others by (property, level, id)."""
        with self.writing():
            self._db.executemany("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?)", put)
            self._db.executemany("DELETE FROM jobs WHERE property = ? AND level = ? AND id = ?", remove)

    def set_landscape(self, landscape: Landscape) -> None:
        """Store a landscape that begins with the crystals stored so far."""
        with self.writing():
            start = self._read("SELECT count(*) FROM crystals")[0][0]
            ids, crystals = landscape.ids[start:].tolist(), landscape.crystals[start:]
            blobs = map(_blobs, crystals) if crystals else [(None,) * 4] * len(ids)
            rows = ((row, name, *blob) for row, (name, blob) in enumerate(zip(ids, blobs, strict=True), start))
            self._db.executemany("INSERT INTO crystals VALUES (?, ?, ?, ?, ?, ?)", rows)
            self._db.execute("DELETE FROM columns")
            columns = (
                (place, str(name), *_packed(values)) for place, (name, values) in enumerate(landscape.table.items())
            )
            self._db.executemany("INSERT INTO columns VALUES (?, ?, ?, ?)", columns)
            notes = ("rejected", "rows_without_structure", "structures_without_row", "origins")
            facts = {name: getattr(landscape, name) for name in notes}
            self.set_setting("landscape", facts | {"fingerprint": landscape.fingerprint if landscape.crystals else ""})
            self.set_setting("landscape revision", self.setting("landscape revision", 0) + 1)

    def landscape(self) -> Landscape:
        """The stored landscape. Its structures are read when first needed."""
        with self.lock, self._explained():
            self._db.execute("SAVEPOINT reading")
            try:
                facts = self.setting("landscape")
                ids = [name for (name,) in self._read("SELECT id FROM crystals ORDER BY row")]
                columns = self._read("SELECT name, dtype, content FROM columns ORDER BY place")
            finally:
                self._db.execute("RELEASE reading")
        table = pd.DataFrame({name: _unpacked(*packed) for name, *packed in columns}, index=range(len(ids)))
        table.index = pd.Index(ids, name="id")
        facts["origins"] = {name: Origin(*origin) for name, origin in facts["origins"].items()}
        if not (fingerprint := facts.pop("fingerprint")):
            return Landscape(table, **facts)
        computed, own = table.iloc[:, : len(COMPUTED_COLUMNS)], table.iloc[:, len(COMPUTED_COLUMNS) :]
        landscape = Landscape(own, _StoredCrystals(self, len(ids)), computed=computed, **facts)
        landscape.__dict__["fingerprint"] = fingerprint
        return landscape

    def crystals(self, start: int, stop: int) -> list[Crystal]:
        """The structures in these rows."""
        query = "SELECT cell, positions, numbers, masses FROM crystals WHERE row >= ? AND row < ? ORDER BY row"
        return [_crystal(*blobs) for blobs in self._read(query, start, stop)]


class _StoredCrystals(Sequence[Crystal]):
    """Reads one structure for one look-up, and all of them once for more."""

    def __init__(self, store: Store, count: int) -> None:
        self._store, self._count = store, count

    @cached_property
    def _all(self) -> list[Crystal]:
        return self._store.crystals(0, self._count)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Crystal]:
        return iter(self._all)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or "_all" in self.__dict__:
            return self._all[index]
        row = range(self._count)[index]
        return self._store.crystals(row, row + 1)[0]

    def __reduce__(self) -> tuple[type, tuple[list[Crystal]]]:
        return list, (self._all,)


def _blobs(crystal: Crystal) -> tuple[bytes | None, ...]:
    arrays = (crystal.cell, "<f8"), (crystal.positions, "<f8"), (crystal.numbers, "u1"), (crystal.masses, "<f8")
    return tuple(None if array is None else array.astype(dtype).tobytes() for array, dtype in arrays)


def _floats(content: bytes) -> Floats:
    return np.frombuffer(content, "<f8").astype(float)


def _crystal(cell: bytes, positions: bytes, numbers: bytes, masses: bytes | None) -> Crystal:
    elements = np.frombuffer(numbers, "u1").astype(np.int64)
    return Crystal(
        _floats(cell).reshape(3, 3), _floats(positions).reshape(-1, 3), elements, _floats(masses) if masses else None
    )


def _packed(values: pd.Series) -> tuple[str, bytes | str]:
    """A column as its type's name and either little-endian doubles or a JSON list."""
    if pd.api.types.is_float_dtype(values):
        return "float64", values.to_numpy("<f8", na_value=np.nan).tobytes()
    cells = values.astype(object).where(values.notna(), None).tolist()
    dtype = str(values.dtype) if str(values.dtype) in ("int64", "Int64", "bool") else "object"
    return dtype, json.dumps(cells, default=lambda cell: cell.item() if isinstance(cell, np.generic) else str(cell))


def _unpacked(dtype: str, content: Any) -> pd.Series:
    if dtype == "float64":
        return pd.Series(_floats(content))
    cells = json.loads(content)
    return pd.Series([np.nan if cell is None else cell for cell in cells], dtype=None if dtype == "object" else dtype)

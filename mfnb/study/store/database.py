"""A connection to a study file: transactions, and rows that are checked as they are read."""

from __future__ import annotations

import json
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from mfnb.errors import DamageError, InputError, StorageError
from mfnb.study.store.rows import TABLES, ChangeRow, Owner, Row, checksum

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"mfnb")
_PATIENCE = 120  # seconds to wait for another writer
_PLAIN_TYPES = (type(None), int, float, str, bytes)  # SQLite gives these back exactly as they were
AnyRow = TypeVar("AnyRow", bound=Row)


def now() -> str:
    """The time as the study records it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class Store:
    """A study file, or a study in memory if `path` is None. Safe to share between threads."""

    def __init__(self, path: Path | None, file: Path | None = None) -> None:
        """`file` is where the database lies, if that is not yet `path`."""
        self.path = path
        self.lock = threading.RLock()
        self.rollbacks = 0  # whoever keeps what they have read must forget it when this changes
        self.is_read_only = False
        self._description: ChangeRow | None = None  # of the open transaction, until it has added a row
        self._change = 0  # the serial number of the open transaction's change
        self.connect(file or path)

    def connect(self, file: Path | None) -> None:
        """Work on this database from now on, or on an empty one in memory."""
        address = f"{file.as_uri()}?mode=rw" if file else ":memory:"
        with self.explained():
            self.db = sqlite3.connect(address, _PATIENCE, isolation_level=None, check_same_thread=False, uri=True)
        self.close = weakref.finalize(self, self.db.close)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn SQLite's errors into messages for the user."""
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if _is_about_storage(error):
                raise StorageError(
                    f"{self.path}: {error}. The study is as it was before this step. "
                    "Check disk space, permissions and other programs that hold the file, then try again."
                ) from error
            raise self.damaged(str(error)) from error

    def damaged(self, detail: str) -> DamageError:
        """The error for a file that is not as it was written."""
        return DamageError(
            f"{self.path} is damaged or not an mfnb study ({detail}). Use another copy if you have one. Otherwise, "
            "`mfnb rescue STUDY values.csv` saves every value that is still intact."
        )

    def query(self, statement: str, *parameters: object) -> list[Any]:
        """The rows of one SQL statement."""
        with self.lock, self.explained():
            return self.db.execute(statement, parameters).fetchall()

    def create_tables(self) -> None:
        """Lay out an empty study of the present format."""
        for kind, table in TABLES.items():
            columns = ", ".join(f'"{name}"' for name in kind._fields if name != "serial")
            self.query(f"CREATE TABLE {table} ({columns}, serial INTEGER PRIMARY KEY, checksum)")
        self.query("CREATE TABLE owners (token TEXT PRIMARY KEY, host, pid, heartbeat)")
        self.query("CREATE TABLE head (counts, checksum)")
        self.query("INSERT INTO head VALUES (NULL, NULL)")
        self._set_counts(dict.fromkeys(TABLES.values(), 0))
        self.query(f"PRAGMA application_id = {APPLICATION_ID}")
        self.query(f"PRAGMA user_version = {FORMAT_VERSION}")

    def counts(self) -> dict[str, int]:
        """How many rows each table must have."""
        rows = self.query("SELECT counts, checksum FROM head")
        if len(rows) != 1 or checksum(str, rows[0][:1]) != rows[0][1]:
            raise self.damaged("its list of contents is spoilt")
        return dict(json.loads(rows[0][0]))

    def _set_counts(self, counts: dict[str, int]) -> None:
        text = json.dumps(counts)
        self.query("UPDATE head SET counts = ?, checksum = ?", text, checksum(str, (text,)))

    @contextmanager
    def writing(self, description: str, undoes: int | None = None) -> Iterator[None]:
        """One transaction, and one change in the history. Nested uses join the outer one, and fail on their own."""
        with self.lock, self.explained():
            is_nested = self.db.in_transaction
            if not is_nested:
                self._description = ChangeRow(time=now(), description=description, undoes=undoes)
            before = self._description
            self.db.execute("SAVEPOINT nested" if is_nested else "BEGIN IMMEDIATE")
            written = self.db.total_changes
            try:
                yield
                self.db.execute("RELEASE nested" if is_nested else "COMMIT")
            except BaseException:
                self._description = before
                self.rollbacks += self.db.total_changes > written
                if is_nested and self.db.in_transaction:
                    self.db.execute("ROLLBACK TO nested")
                    self.db.execute("RELEASE nested")
                else:
                    self.db.rollback()
                raise

    def require_writable(self) -> None:
        """Raise `StorageError` if the study can only be read."""
        if self.is_read_only:
            raise StorageError(f"{self.path} is read-only. Copy it to a folder of your own to change it.")

    def change(self) -> int:
        """The serial number of the open transaction's change, which from now on is in the history."""
        self.require_writable()
        if (description := self._description) is not None:
            self._description = None
            self._change = self.counts()[TABLES[ChangeRow]] + 1
            self.append([description])
        return self._change

    def append(self, rows: Sequence[Row]) -> range:
        """Add rows of one kind inside a transaction, and return their serial numbers."""
        if not rows:
            return range(0)
        kind = type(rows[0])
        change = self.change()
        counts = self.counts()
        serials = range(counts[TABLES[kind]] + 1, counts[TABLES[kind]] + 1 + len(rows))

        def stamped() -> Iterator[tuple[Any, ...]]:
            for serial, row in zip(serials, rows, strict=True):
                cells = (*map(_plain, row[:-2]), change, serial)  # every kind of row ends with these two
                yield (*cells, checksum(kind, cells))

        marks = ", ".join("?" * (len(kind._fields) + 1))
        self.db.executemany(f"INSERT INTO {TABLES[kind]} VALUES ({marks})", stamped())
        self._set_counts(counts | {TABLES[kind]: serials[-1]})
        return serials

    def read(self, kind: type[AnyRow], serials: range) -> list[AnyRow]:
        """The rows with these serial numbers, or `DamageError` if one is missing or changed."""
        statement = f"SELECT * FROM {TABLES[kind]} WHERE serial >= ? AND serial < ? ORDER BY serial"
        rows = _intact(kind, self.query(statement, serials.start, serials.stop)) if serials else []
        if [row.serial for row in rows] != list(serials):
            raise self.damaged(f"some of its {TABLES[kind]} are spoilt")
        return rows

    def read_one(self, kind: type[AnyRow], serial: int) -> AnyRow:
        """The row with this serial number."""
        return self.read(kind, range(serial, serial + 1))[0]

    def salvage(self, kind: type[AnyRow], most: int) -> list[AnyRow]:
        """Whichever rows of a damaged file are intact, up to the serial number `most`."""
        rows = []
        for serial in range(1, most + 1):
            with suppress(InputError):
                rows.append(self.read_one(kind, serial))
        return rows

    def owners(self) -> list[Owner]:
        """The processes that said that they are running jobs."""
        rows = self.query("SELECT token, host, pid, heartbeat FROM owners")
        return [Owner(*row) for row in rows if list(map(type, row)) == [str, str, int, float]]

    def put_owner(self, owner: Owner) -> None:
        """Add a process, or renew its heartbeat."""
        self.query("INSERT OR REPLACE INTO owners VALUES (?, ?, ?, ?)", *owner)

    def remove_owner(self, token: str) -> None:
        """Forget a process."""
        self.query("DELETE FROM owners WHERE token = ?", token)


def _plain(cell: Any) -> Any:
    """A NumPy number or an enumeration's member as the plain value that SQLite will give back."""
    if type(cell) in _PLAIN_TYPES:
        return cell if cell == cell else None  # SQLite stores NaN as NULL
    return str(cell) if isinstance(cell, str) else _plain(cell.item() if hasattr(cell, "item") else int(cell))


def _intact(kind: type[AnyRow], stored: list[tuple[Any, ...]]) -> list[AnyRow]:
    make: Any = kind._make
    return [make(row[:-1]) for row in stored if checksum(kind, row[:-1]) == row[-1]]


def _is_about_storage(error: Exception) -> bool:
    """Whether the disk, its permissions or another program is at fault, and not the file's contents."""
    codes = (
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_LOCKED,
        sqlite3.SQLITE_READONLY,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_PERM,
    )
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in codes

"""The tables of a study file, one named tuple each. Rows are only ever added, and each belongs to one change."""

from __future__ import annotations

import zlib
from enum import StrEnum
from typing import Any, NamedTuple


class Zero(StrEnum):
    """What a stored energy is counted from."""

    AS_GIVEN = "as given"  # a lattice energy, or no energy at all
    TOTAL = "total"  # shown above the level's lowest until there is a gas-phase reference
    APPARENT_TOTAL = "apparent total"  # a total by its size alone; shown as it came until there is a reference


class ChangeRow(NamedTuple):
    """One transaction."""

    time: str
    description: str
    undoes: int | None = None
    change: int = 0
    serial: int = 0


class FactRow(NamedTuple):
    """A JSON `value` under a topic and a key. The latest counts, and None removes it."""

    topic: str
    key: str
    value: str | None
    change: int = 0
    serial: int = 0


class ResultRow(NamedTuple):
    """A value of the level in `slot`, or its withdrawal if `value` is None. The latest of a crystal counts."""

    slot: str
    id: str
    value: float | None  # in the property's unit
    error: float = 0.0
    zero: str = Zero.AS_GIVEN.value
    cost: float | None = None  # CPU hours
    source: str = ""
    time: str = ""
    supersedes: int | None = None
    geometry: int | None = None  # the serial number of a `GeometryRow`
    curve: str | None = None  # JSON: temperatures in K, and values in the property's unit
    problem: str = ""  # why the value is held back until the user decides
    accepted: int = 0  # 1 once the user has insisted on it
    change: int = 0
    serial: int = 0


class JobRow(NamedTuple):
    """A calculation without a value: "pending", "failed" or "dropped". The latest counts, and None forgets it."""

    slot: str
    id: str
    state: str | None
    reason: str = ""
    folder: str = ""  # relative to the study
    owner: str = ""  # the token of the process that is running it, if one is
    change: int = 0
    serial: int = 0


class GeometryRow(NamedTuple):
    """The structure that came with a result. Its arrays are in other tables, and are read when they are needed."""

    crystal: int  # the serial number of a `CrystalRow`
    fingerprint: str
    forces: int | None  # the serial number of a `BlobRow`: (atoms, 3) in eV/Å
    stress: int | None  # the same: (6,) in eV/Å³
    is_relaxed: int  # 0 if it is the geometry of the level below, and the fields that follow are None
    rmsd: float | None = None  # Å from where it started
    volume_change: float | None = None  # as a share
    density: float | None = None
    space_group: int | None = None
    z_prime: float | None = None
    packing_key: int | None = None  # the serial number of a `BlobRow`
    key_version: int | None = None
    twin: int | None = None  # the serial number of another geometry of the level that is the same packing
    change: int = 0
    serial: int = 0


class CrystalRow(NamedTuple):
    """Cell, positions and masses as little-endian doubles, and atomic numbers as bytes."""

    cell: bytes
    positions: bytes
    numbers: bytes
    masses: bytes | None
    change: int = 0
    serial: int = 0


class BlobRow(NamedTuple):
    """An array as `.npy`, or a long list as JSON."""

    content: bytes
    change: int = 0
    serial: int = 0


class Owner(NamedTuple):
    """A process that runs jobs. Unlike all other rows, these come and go."""

    token: str
    host: str
    pid: int
    heartbeat: float  # seconds since 1970


Row = ChangeRow | FactRow | ResultRow | JobRow | GeometryRow | CrystalRow | BlobRow
TABLES: dict[type[Any], str] = {
    ChangeRow: "changes",
    FactRow: "facts",
    ResultRow: "results",
    JobRow: "jobs",
    GeometryRow: "geometries",
    CrystalRow: "crystals",
    BlobRow: "blobs",
}
_WITH_BYTES = (CrystalRow, BlobRow)


def checksum(kind: type[Any], cells: tuple[Any, ...]) -> int:
    """The CRC-32 of a row, given as a plain tuple. SQLite itself does not notice changed bytes."""
    if kind in _WITH_BYTES:
        cells = tuple(zlib.crc32(cell) if isinstance(cell, bytes) else cell for cell in cells)
    return zlib.crc32(ascii(cells).encode())

"""Take everything out of a study file of format 1."""

from __future__ import annotations

import io
import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mfnb.core.arrays import Floats
from mfnb.crystals.crystal import Crystal
from mfnb.study.store.database import Store
from mfnb.study.store.encoding import bytes_column, row_crystal
from mfnb.study.store.rows import CrystalRow

_TABLES = ("settings", "arrays", "crystals", "columns", "observations", "jobs")


class OldValue(NamedTuple):
    """A row of the table `observations`."""

    serial: int
    property: str
    level: str
    id: str
    value: float | None
    error: float
    total: int
    cost: float | None
    source: str
    time: str
    supersedes: int | None


class OldJob(NamedTuple):
    """A row of the table `jobs`."""

    property: str
    level: str
    id: str
    state: str
    reason: str
    folder: str  # absolute, or "running as process PID on HOST"


class OldStudy(NamedTuple):
    """All that such a file holds."""

    settings: dict[str, Any]
    arrays: dict[str, Floats]
    table: pd.DataFrame
    crystals: list[Crystal]
    values: list[OldValue]
    jobs: list[OldJob]


def read_values(store: Store) -> list[OldValue]:
    """The history of values."""
    return [OldValue(*row) for row in store.query("SELECT * FROM observations ORDER BY serial")]


def take_all(store: Store) -> OldStudy:
    """Read the old tables and drop them, inside the transaction that writes the new ones."""
    if (verdict := store.query("PRAGMA integrity_check(1)")[0][0]) != "ok":
        raise store.damaged(" ".join(verdict.split()))
    try:
        old = _read(store)
    except (TypeError, ValueError, EOFError) as error:
        raise store.damaged(str(error)) from error
    for table in _TABLES:
        store.query(f"DROP TABLE {table}")
    return old


def _read(store: Store) -> OldStudy:
    ids = [id for (id,) in store.query("SELECT id FROM crystals ORDER BY row")]
    blobs = store.query("SELECT cell, positions, numbers, masses FROM crystals WHERE cell IS NOT NULL ORDER BY row")
    columns = store.query("SELECT name, dtype, content FROM columns ORDER BY place")
    table = pd.DataFrame({name: bytes_column(dtype, content) for name, dtype, content in columns}, range(len(ids)))
    return OldStudy(
        settings={key: json.loads(value) for key, value in store.query("SELECT key, value FROM settings")},
        arrays={name: np.load(io.BytesIO(npy)) for name, npy in store.query("SELECT name, npy FROM arrays")},
        table=table.set_axis(pd.Index(ids, name="id")),
        crystals=[row_crystal(CrystalRow(*row)) for row in blobs],
        values=read_values(store),
        jobs=[OldJob(*row) for row in store.query("SELECT * FROM jobs ORDER BY rowid")],
    )

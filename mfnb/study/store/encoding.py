"""Crystals, arrays and table columns as the bytes that the store keeps."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mfnb.core.arrays import Floats
from mfnb.crystals.crystal import Crystal
from mfnb.study.store.database import Store
from mfnb.study.store.rows import BlobRow, CrystalRow

_DOUBLES = "<f8"
_TYPED_LISTS = ("int64", "Int64", "bool")


def crystal_row(crystal: Crystal) -> CrystalRow:
    """A crystal, ready to be stored."""
    return CrystalRow(
        cell=crystal.cell.astype(_DOUBLES).tobytes(),
        positions=crystal.positions.astype(_DOUBLES).tobytes(),
        numbers=crystal.numbers.astype("u1").tobytes(),
        masses=None if crystal.masses is None else crystal.masses.astype(_DOUBLES).tobytes(),
    )


def row_crystal(row: CrystalRow) -> Crystal:
    """The crystal that a row holds."""
    return Crystal(
        cell=_floats(row.cell).reshape(3, 3),
        positions=_floats(row.positions).reshape(-1, 3),
        numbers=np.frombuffer(row.numbers, "u1").astype(np.int64),
        masses=_floats(row.masses) if row.masses else None,
    )


def _floats(content: bytes) -> Floats:
    return np.frombuffer(content, _DOUBLES).astype(float)


def put_bytes(store: Store, content: bytes) -> int:
    """Store bytes, and return their serial number."""
    return store.append([BlobRow(content)])[0]


def get_bytes(store: Store, serial: int) -> bytes:
    """The bytes of `put_bytes`."""
    return store.read_one(BlobRow, serial).content


def put_array(store: Store, array: Floats) -> int:
    """Store an array of numbers, and return its serial number."""
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    return put_bytes(store, content.getvalue())


def get_array(store: Store, serial: int) -> Floats:
    """The array of `put_array`."""
    return np.asarray(np.load(io.BytesIO(get_bytes(store, serial))))


def column_bytes(values: pd.Series) -> tuple[str, bytes]:
    """A column as its type's name, and either little-endian doubles or a JSON list."""
    if pd.api.types.is_float_dtype(values):
        return "float64", values.to_numpy(_DOUBLES, na_value=np.nan).tobytes()
    cells = values.astype(object).where(values.notna(), None).tolist()
    text = json.dumps(cells, default=lambda cell: cell.item() if isinstance(cell, np.generic) else str(cell))
    return str(values.dtype) if str(values.dtype) in _TYPED_LISTS else "object", text.encode()


def bytes_column(dtype: str, content: bytes | str) -> pd.Series:
    """The column of `column_bytes`."""
    if dtype == "float64" and isinstance(content, bytes):
        return pd.Series(_floats(content))
    cells = [np.nan if cell is None else cell for cell in json.loads(content)]
    return pd.Series(cells, dtype=None if dtype == "object" else dtype)


class StoredCrystals(Sequence[Crystal]):
    """The crystals in some runs of serial numbers. Reads one for one look-up, and all of them once for more."""

    def __init__(self, store: Store, runs: list[range]) -> None:
        self._store = store
        self._runs = runs
        self._serials = [serial for run in runs for serial in run]

    @cached_property
    def _all(self) -> list[Crystal]:
        return [row_crystal(row) for run in self._runs for row in self._store.read(CrystalRow, run)]

    def __len__(self) -> int:
        return len(self._serials)

    def __iter__(self) -> Iterator[Crystal]:
        return iter(self._all)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or "_all" in self.__dict__:
            return self._all[index]
        return row_crystal(self._store.read_one(CrystalRow, self._serials[index]))

    def __reduce__(self) -> tuple[type, tuple[list[Crystal]]]:
        return list, (self._all,)

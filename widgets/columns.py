"""Tables packed by column for the browser. browser/src/columns.js unpacks them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mfnb.markup import decimals, flat, formatter, is_chance

Packed = dict[str, Any]
_LONGEST = 8  # cells that the browser measures to find a column's width


def pack_numbers(values: pd.Series) -> bytes:
    """Doubles, with NaN for whatever is not finite."""
    numbers = values.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan).astype("<f8").tobytes()


def pack_column(name: str, values: pd.Series) -> Packed:
    """One column: `numbers` with their `decimals`, or `texts` with each row's code. Chances have both."""
    is_numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    packed: Packed = {"name": name}
    if is_numeric:
        packed |= {"numbers": pack_numbers(values), "decimals": decimals(values)}
    if is_numeric and not is_chance(name):
        ends = values.replace([np.inf, -np.inf], np.nan).dropna().astype(float).agg(["min", "max"]).dropna()
        return packed | {"longest": [f"{end:.{packed['decimals']}f}" for end in ends]}
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    texts = list(map(formatter(name, values), distinct.tolist()))
    return packed | {
        "codes": codes.astype("<i4").tobytes(),
        "texts": texts,
        "longest": sorted(texts, key=len)[-_LONGEST:],
        "is_chance": is_numeric,
    }


def pack_rows(ids: Iterable[object], columns: list[Packed], **more: Any) -> Packed:
    """Packed `columns` with their rows' `ids` and `more`. The `version` is equal for equal contents."""
    packed = {"ids": [str(id) for id in ids], "columns": columns, **more}
    digest = hashlib.sha256(repr([packed["ids"], more]).encode())
    for column in columns:
        for value in column.values():
            digest.update(value if isinstance(value, bytes) else repr(value).encode())
    return packed | {"version": digest.hexdigest()}


def pack_table(table: pd.DataFrame) -> Packed:
    """A table whose index names its rows. The index is shown if it has a name."""
    columns = [pack_column(str(name), values) for name, values in flat(table).items()]
    return pack_rows(table.index.tolist(), columns)

"""Tables as HTML and as text. Every cell is escaped."""

from __future__ import annotations

from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from mfnb.core.absurdities import absurd
from mfnb.names import chance_text

Formatter = Callable[[Any], str]
_WIDE_SPREAD = 1000  # numbers that spread this far need only one decimal
_MOST_DECIMALS = 9


def is_chance(name: str) -> bool:
    """Whether the column of this `name` holds probabilities."""
    return name.startswith(("p_", "P(", "chance"))


def decimals(values: pd.Series) -> int:
    """The decimal places that the spread of some numbers needs. Absurd ones have no say."""
    finite = values.to_numpy(float, na_value=np.nan)
    finite = finite[np.isfinite(finite)]
    if not len(finite):
        return 0
    sound = finite[~absurd(finite, np.zeros(len(finite), np.int64))]
    size = np.ptp(sound) or np.abs(sound).max() or 1
    if size >= _WIDE_SPREAD:
        most = 1
    elif size > 1:
        most = 2
    else:
        most = min(2 - int(np.floor(np.log10(size))), _MOST_DECIMALS)
    return next((count for count in range(most) if (finite.round(count) == finite).all()), most)


def formatter(name: str, values: pd.Series) -> Formatter:
    """How to show the cells of a column: chances as percentages, numbers to the precision that their spread needs."""
    if pd.api.types.is_bool_dtype(values):
        return lambda cell: "yes" if cell else ""
    if not pd.api.types.is_float_dtype(values):
        return lambda cell: "" if pd.isna(cell) else str(cell)
    if is_chance(name):
        return lambda cell: "" if pd.isna(cell) else chance_text(cell)
    digits = decimals(values)
    return lambda cell: "" if pd.isna(cell) else f"{cell:.{digits}f}"


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The `table` with its index among the columns, if that has a name."""
    return table.reset_index(drop=table.index.name is None, allow_duplicates=True)


def as_text(table: pd.DataFrame, rows: slice = slice(None)) -> pd.DataFrame:
    """Some `rows` of a `table` as text, a named index among the columns."""
    whole = flat(table)
    cells = [list(map(formatter(str(name), values), values.iloc[rows])) for name, values in whole.items()]
    return pd.DataFrame(list(zip(*cells, strict=True)), columns=whole.columns.astype(str), dtype=object)


def table_html(table: pd.DataFrame, most: int | None = None) -> str:
    """A table of class mfnb-table, and a line on any rows beyond `most`."""
    text = as_text(table, slice(most))
    head = "".join(f"<th>{escape(name)}</th>" for name in text.columns)
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in text.to_numpy())
    more = f"<p>… and {len(table) - len(text):,} more rows.</p>" if len(text) < len(table) else ""
    return f'<table class="mfnb-table"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}'

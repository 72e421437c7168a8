"""Tables as HTML and as text. Every cell is escaped."""

from __future__ import annotations

from collections.abc import Callable
from html import escape

import numpy as np
import pandas as pd

from mfnb.names import chance_text

Formatter = Callable[[object], str]


def formatter(name: str, values: pd.Series) -> Formatter:
    """How to show the cells of a column: chances as percentages, numbers to the precision that their spread needs."""
    if pd.api.types.is_bool_dtype(values):
        return lambda cell: "yes" if cell else ""
    if not pd.api.types.is_float_dtype(values):
        return lambda cell: "" if pd.isna(cell) else str(cell)
    if name.startswith(("p_", "P(", "chance")):
        return lambda cell: chance_text(float(cell))  # type: ignore[arg-type]
    finite = values[np.isfinite(values)]
    size = (np.ptp(finite) or finite.abs().max()) if len(finite) else 0
    most = (1 if size >= 100 else 2) if size > 1 else min(2 - int(np.floor(np.log10(size or 1))), 9)
    digits = next((count for count in range(most) if (finite.round(count) == finite).all()), most)
    return lambda cell: "" if pd.isna(cell) else f"{cell:.{digits}f}"


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=table.index.name is None, allow_duplicates=True)


def formatters(table: pd.DataFrame) -> list[Formatter]:
    """One for each column, a named index among them."""
    return [formatter(str(name), values) for name, values in _flat(table).items()]


def as_text(table: pd.DataFrame, rows: slice = slice(None), known: list[Formatter] | None = None) -> pd.DataFrame:
    """Some rows as text, a named index among the columns. Give the table's `formatters` if they are `known`."""
    flat = _flat(table.iloc[rows])
    cells = [
        list(map(form, values)) for form, (_, values) in zip(known or formatters(table), flat.items(), strict=True)
    ]
    return pd.DataFrame(list(zip(*cells, strict=True)), columns=flat.columns.astype(str), dtype=object)


def table_html(table: pd.DataFrame, most: int | None = None) -> str:
    """A table of class mfnb-table, and a line on any rows beyond `most`."""
    text = as_text(table, slice(most))
    head = "".join(f"<th>{escape(name)}</th>" for name in text.columns)
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in text.to_numpy())
    more = f"<p>… and {len(table) - len(text):,} more rows.</p>" if len(text) < len(table) else ""
    return f'<table class="mfnb-table"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{more}'

"""A user's table of Lennard-Jones parameters, and the pairs with methane that follow from it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import pandas as pd

from mfnb.errors import InputError
from mfnb.evaluators.uff_trappe import METHANE, UFF_TRAPPE

Rows = tuple[tuple[str, tuple[float, float]], ...]
ParameterTable: TypeAlias = Mapping[Any, tuple[float, float]] | pd.DataFrame | Rows


def checked_rows(table: ParameterTable) -> Rows:
    """A table as sorted, immutable rows of (name, (epsilon in K, sigma in Å)). A pair is named like "CH4-O"."""
    if isinstance(table, pd.DataFrame):
        entries = _frame_entries(table)
    elif isinstance(table, Mapping | tuple):
        entries = table.items() if isinstance(table, Mapping) else table
    else:
        raise InputError("parameters must be a mapping or a DataFrame. Read a file with pandas.read_csv first.")
    rows: dict[str, tuple[float, float]] = {}
    for key, values in entries:
        name = _name(key)
        try:
            epsilon, sigma = map(float, values)
        except (TypeError, ValueError):
            epsilon = sigma = math.nan
        if not (0 <= epsilon < math.inf and 0 <= sigma < math.inf):
            raise InputError(f"The parameters of {name} are {values!r}. Give (epsilon in K, sigma in Å), not negative.")
        if name in rows:
            raise InputError(f"The parameters list {name} twice. Keep one of the rows.")
        rows[name] = (epsilon, sigma)
    return tuple(sorted(rows.items()))


def pairs_with_methane(rows: Rows | None, names: Iterable[str]) -> list[tuple[float, float]]:
    """Epsilon (K) and sigma (Å) between methane and each name: its pair row, or else Lorentz-Berthelot mixing."""
    table = UFF_TRAPPE if rows is None else {METHANE: UFF_TRAPPE[METHANE], **dict(rows)}
    epsilon, sigma = table[METHANE]
    pairs = []
    for name in names:
        if (pair := f"{METHANE}-{name}") in table:
            pairs.append(table[pair])
        elif name in table:
            pairs.append((math.sqrt(epsilon * table[name][0]), (sigma + table[name][1]) / 2))
        else:
            raise InputError(
                f"There are no Lennard-Jones parameters for {name}. Add it to the table, as in "
                f"parameters={{**UFF_TRAPPE, {name!r}: (epsilon in K, sigma in Å)}}."
            )
    return pairs


def _name(key: Any) -> str:
    parts = [str(part).strip() for part in (key if isinstance(key, tuple) else str(key).split("-"))]
    if len(parts) > 2 or (len(parts) == 2 and METHANE not in parts):
        raise InputError(f"The parameters list {key!r}. Name an element, {METHANE}, or a pair such as {METHANE}-O.")
    return "-".join([METHANE, *(part for part in parts if part != METHANE)]) if len(parts) == 2 else parts[0]


def _frame_entries(frame: pd.DataFrame) -> Iterable[tuple[Any, Any]]:
    found = [[c for c in frame.columns if str(c).strip().lower().startswith(stem)] for stem in ("eps", "sig")]
    if any(len(columns) != 1 for columns in found):
        raise InputError(
            f"The parameters have the columns {list(frame.columns)}. "
            "Name one 'epsilon' (in K) and one 'sigma' (in Å); a suffix such as '_K' is allowed."
        )
    numbered = pd.api.types.is_integer_dtype(frame.index.dtype)
    names = frame.iloc[:, 0] if numbered else frame.index
    return zip(names, zip(frame[found[0][0]], frame[found[1][0]], strict=True), strict=True)

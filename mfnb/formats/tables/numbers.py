"""Turn columns of cells into numbers, whichever decimal mark they use."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.dimensions import dimension
from mfnb.errors import InputError
from mfnb.units import parse_unit

Cells = Sequence[str | float]

_EMPTY = {"", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "nan", "none", "null"}
_TIDY = str.maketrans({"−": "-", "–": "-", "d": "e", "D": "e"} | dict.fromkeys(" \u00a0\u202f\u2009'’"))


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping} \u00a0\u202f\u2009'’]\d{{3}})+"
    return re.compile(rf"[-+−–]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eEdD][-+]?\d+)?", re.ASCII)


_STYLES = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_BARE_NUMBER = re.compile(r"[-+\d.,eE]*")
_QUANTITY = re.compile(r"(?P<number>[-+−–]?[\d.,'’\s]*\d\.?(?:[eEdD][-+]?\d+)?)(?P<space>\s*)(?P<unit>[^\d\s].*)")


def is_number(cell: str | float) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return not isinstance(cell, str) or any(style.fullmatch(cell) for style in _STYLES.values())


def is_empty(cell: str | float) -> bool:
    """Whether the cell says that there is no value."""
    return isinstance(cell, str) and cell.lower() in _EMPTY


def cell_text(cell: str | float) -> str:
    """The cell as text. A workbook's whole numbers have no decimal point."""
    if isinstance(cell, str):
        return cell
    return str(int(cell)) if float(cell).is_integer() else str(cell)


def split_quantity(cell: str | float) -> tuple[str | float, str]:
    """A cell such as "-84,5 kJ/mol" as its number and its unit. Any other cell comes back whole, with ""."""
    if not isinstance(cell, str) or _BARE_NUMBER.fullmatch(cell):
        return cell, ""
    match = _QUANTITY.fullmatch(cell)
    if match and is_number(match["number"]) and _is_unit(match["unit"], spaced=bool(match["space"])):
        return match["number"], match["unit"]
    return cell, ""


@lru_cache(maxsize=256)
def _is_unit(text: str, spaced: bool) -> bool:
    """Only an energy may touch its number, since 2h and 14g are more often labels."""
    energy = parse_unit(text)
    return bool(energy and energy.name) or (spaced and dimension(text) is not None)


def decimal_marks(cells: Cells) -> set[str]:
    """The decimal marks that the cells prove: 1,5 proves the comma, while 1,500 proves nothing."""
    marks = set()
    for mark, other in (".,", ",."):
        candidates = (cell for cell in cells if isinstance(cell, str) and (mark in cell or cell.count(other) > 1))
        if any(_STYLES[mark].fullmatch(cell) and not _STYLES[other].fullmatch(cell) for cell in candidates):
            marks.add(mark)
    return marks


def parse_column(name: str, cells: Cells, lines: Sequence[int], file_marks: set[str]) -> Floats:
    """Floats with NaN for empty cells or, if some cell is text, objects. `file_marks` settles cells like 1,500."""
    if "," not in file_marks and "_" not in "".join(map(str, cells)):
        try:
            return np.array([np.nan if cell == "" else float(cell) for cell in cells])
        except ValueError:
            pass
    marks = decimal_marks(cells) or file_marks
    values: list[object] = []
    for line, cell in zip(lines, cells, strict=True):
        if not isinstance(cell, str) or cell.lower() in _EMPTY:
            values.append(np.nan if isinstance(cell, str) else cell)
            continue
        readings = {
            mark: float(cell.translate(_TIDY).replace(other, "").replace(mark, "."))
            for mark, other in (".,", ",.")
            if _STYLES[mark].fullmatch(cell)
        }
        if len(set(readings.values())) > 1:
            if len(marks) != 1:
                raise InputError(
                    f"line {line}, column '{name}': '{cell}' could be {readings['.']:g} or {readings[',']:g}. "
                    "Use a decimal point and no thousands separator."
                )
            values.append(readings[next(iter(marks))])
        else:
            values.append(next(iter(readings.values()), cell))
    return np.array(values, object if any(isinstance(value, str) for value in values) else float)


def parse_cell(text: str, what: str) -> float:
    """One typed number, with either decimal mark, or `InputError`."""
    try:
        value = parse_column(what, [text], [1], set())[0]
    except InputError:
        value = None
    if not isinstance(value, float) or not np.isfinite(value):
        raise InputError(f"{what} is '{text}'. Type a number with a decimal point and no thousands separator.")
    return float(value)

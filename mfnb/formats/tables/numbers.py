"""Turn columns of cells into numbers, whichever decimal mark they use."""

import re
from collections.abc import Sequence

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.errors import InputError

Cells = Sequence[str | float]

_EMPTY = {"", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "nan", "none", "null"}
_TIDY = str.maketrans({"−": "-", "–": "-", "d": "e", "D": "e"} | dict.fromkeys(" \u00a0\u202f\u2009'’"))


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping} \u00a0\u202f\u2009'’]\d{{3}})+"
    return re.compile(rf"[-+−–]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eEdD][-+]?\d+)?", re.ASCII)


_STYLES = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cell: str | float) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return not isinstance(cell, str) or any(style.fullmatch(cell) for style in _STYLES.values())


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

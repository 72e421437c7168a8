"""Tell a table's header and data from the titles, comments and totals around them."""

import re
from itertools import pairwise, zip_longest
from typing import NamedTuple

from mfnb.dimensions import dimension
from mfnb.errors import InputError
from mfnb.formats.tables.grids import WORD, Row
from mfnb.formats.tables.ids import IdMatcher
from mfnb.formats.tables.numbers import cell_text, is_number, split_quantity
from mfnb.formats.tables.words import ID_WORDS
from mfnb.names import plain, with_unit
from mfnb.units import parse_unit

_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_TOP_ROWS = 100  # the header is among them
_NO_UNIT = ("", "-", "unit", "units")
_WORD_WITH_UNIT = re.compile(r'"[^"]*"(?!\S)|(?:\([^()]*\)|\[[^\[\]]*\]|\S)+(?: (?:\([^()]*\)|\[[^\[\]]*\]|/ ?\S+))*')
_PHRASE = re.compile(r"\S+(?: \S+)*")  # ends at two spaces


class Note(NamedTuple):
    """A title, comment or remark. `place` is for messages. One among the data speaks of the rows from `first_line`."""

    place: str
    text: str
    first_line: int = 0


class Layout(NamedTuple):
    """The names of the columns, the rows of data, and all other text."""

    header: list[str]
    rows: list[Row]
    notes: list[Note]


def find_layout(rows: list[Row], id: str | None, match: IdMatcher) -> Layout:
    """Find the header: the row that names the `id` column, or else the last row of words above the data."""
    at = _header_position(rows[:_TOP_ROWS], id, match)
    head = rows[at]
    others = rows[:at]
    body = rows[at + 1 :]
    unit_row = body.pop(0) if body and _is_units(body[0], match) and len(body) > 1 else None
    data = []
    for row in body:
        if row.cells == head.cells or (unit_row and row.cells == unit_row.cells):
            continue  # files that were joined end to end repeat them
        if _is_comment(row, match) or _is_rule(row):
            others.append(row)
        else:
            data.append(row)
    while data and len(head.cells) > 1 and _is_footer(data[-1], match):
        others.append(data.pop())
    if not data:
        raise InputError("there are no rows under the header. Check that the file is complete.")

    notes = [_note(row.line, ", ".join(map(cell_text, row.filled)), data) for row in others if not row.text]
    notes += [_note(row.line, row.text, data) for row in others if row.text]
    notes += [_note(row.line, row.comment, data) for row in rows if row.comment]
    header = _names(head)
    units = _names(unit_row) if unit_row else []
    if head.text:
        data = [_units_joined(row) for row in data]
        spans = _header_spans(head, data)
        header = [head.text[start:end].strip('"') for start, end in spans]
        data = _aligned(data, spans)
        units = _unit_cells(unit_row, spans) if unit_row else []
    units = ["" if plain(unit).strip(":") in _NO_UNIT else _unbracketed(unit) for unit in units]
    header = [with_unit(name, unit) for name, unit in zip_longest(header, units, fillvalue="")]
    return Layout(header, data, notes)


def _note(line: int, text: str, data: list[Row]) -> Note:
    is_among_data = data[0].line < line <= data[-1].line
    return Note(f"line {line}", text, line if is_among_data else 0)


def _names(row: Row) -> list[str]:
    names = [" ".join(cell_text(cell).split()) for cell in row.cells]
    names[0] = re.sub(r"^#+ ?(?=.)", "", names[0])
    return names


def _unbracketed(unit: str) -> str:
    return unit[1:-1].strip("-") if unit.startswith(("(", "[")) and unit.endswith((")", "]")) else unit


def _header_position(top: list[Row], id: str | None, match: IdMatcher) -> int:
    is_data = [_is_data(row, match) for row in top]
    named = [i for i, row in enumerate(top) if plain(id or "id") in map(plain, _names(row)) and len(row.filled) > 1]
    if named:
        # A comment may speak of the id too, so a row that is none comes first, and then the last comment.
        first_data = next((i for i in range(named[0] + 1, len(top)) if is_data[i]), len(top))
        above = [i for i in named if i < first_data]
        return next((i for i in reversed(above) if not _is_comment(top[i], match)), above[-1])

    worded = [i for i, row in enumerate(top[:-1]) if not (is_data[i] or _is_units(row, match) or _is_rule(row))]
    if not worded:
        raise InputError("there is no header above the data. Add a first line that names the columns, such as id,pbe.")
    data_width = max(len(row.filled) for row in top[len(top) // 2 :])
    enough = min(max(len(top[i].filled) for i in worded), data_width)
    # A header may leave the first column unnamed, as pandas does.
    wide = [i for i in worded if len(top[i].filled) + (top[i].cells[0] == "") >= enough]
    first_data = next((i for i in range(wide[0], len(top)) if is_data[i]), wide[0] + 1)
    above = [i for i in wide if i < first_data]
    at = next((i for i in reversed(above) if not _is_comment(top[i], match)), above[-1])
    if any(match(cell) and not is_number(cell) for row in top[:at] if len(row.filled) > 1 for cell in row.cells):
        raise InputError(f"there is no header above the data before line {top[at].line}. Add one, such as id,pbe.")
    return at


def _is_comment(row: Row, match: IdMatcher) -> bool:
    return str(row.cells[0]).startswith("#") and not match(row.cells[0])


def _is_rule(row: Row) -> bool:
    """Whether the row only draws a line, as under the header of a Markdown table."""
    return all(isinstance(cell, str) and re.fullmatch(r"[-=:+_]{3,}", cell) for cell in row.filled)


def _is_data(row: Row, match: IdMatcher) -> bool:
    if plain(row.cells[0]) in ID_WORDS and not match(row.cells[0]):
        return False  # the other headers may be numbers, such as temperatures
    return not _is_comment(row, match) and any(is_number(split_quantity(cell)[0]) or match(cell) for cell in row.cells)


def _is_footer(row: Row, match: IdMatcher) -> bool:
    """Whether the row is a spreadsheet's row of totals, or a remark."""
    first = cell_text(row.filled[0])
    is_remark = len(row.filled) == 1 and not is_number(first) and not re.fullmatch(r"[\w.+/-]+", first)
    is_summary = plain(first).rstrip(":") in (*_SUMMARIES, "unit", "units")
    return (is_remark or is_summary) and not any(map(match, row.cells))


def _is_units(row: Row, match: IdMatcher) -> bool:
    """Whether the row holds units to go with the header above it."""
    cells = [_unbracketed(name).strip("#") for name in _names(row)]
    if any(is_number(split_quantity(cell)[0]) or match(cell) for cell in cells):
        return False
    units = [cell for cell in cells if plain(cell).strip(":") not in _NO_UNIT and re.search(r"\w", cell)]
    if all(parse_unit(cell) or dimension(cell) for cell in units):
        return True
    is_beside_ids = plain(cells[0]).strip(":") in _NO_UNIT
    return is_beside_ids and not row.text and any(map(parse_unit, units))


def _units_joined(row: Row) -> Row:
    """A row that spaces separate, with each energy unit in the cell of the number before it."""
    cells: list[str | float] = []
    for cell in map(str, row.cells):
        if cells and not cell[-1:].isdigit() and cell[:1].isalpha() and is_number(cells[-1]) and parse_unit(cell):
            cells[-1] = f"{cells[-1]} {cell}"
        else:
            cells.append(cell)
    return row._replace(cells=cells)


def _header_spans(head: Row, data: list[Row]) -> list[tuple[int, int]]:
    """Where each name stands in a header that spaces separate. A name may itself hold single spaces."""
    text = re.sub(r"^\s*#+", lambda mark: " " * len(mark[0]), head.text)
    text = re.sub(r"(?i)(?<= )units?(?!\S)", lambda word: " " * len(word[0]), text) if _has_units(data) else text
    width = max(len(row.cells) for row in data)
    readings = [[word.span() for word in pattern.finditer(text)] for pattern in (_WORD_WITH_UNIT, _PHRASE)]
    return next((spans for spans in readings if len(spans) == width), readings[0])


def _has_units(data: list[Row]) -> bool:
    return any(split_quantity(cell)[1] for cell in data[0].cells)


def _aligned(data: list[Row], spans: list[tuple[int, int]]) -> list[Row]:
    """The rows, with the cells of a short row put under their headers. Spaces alone do not show which is missing."""
    short = [row for row in data if 1 < len(row.cells) < len(spans)]
    if not short:
        return data
    full = [row for row in data if len(row.cells) == len(spans)]
    is_padded = any(later[0] - earlier[1] > 1 for earlier, later in pairwise(spans))
    is_aligned = is_padded and bool(full) and all(_under_headers(row, spans) == row.cells for row in full)
    placed = {}
    for row in short:
        cells = _under_headers(row, spans) if is_aligned else None
        if cells is None:
            raise InputError(
                f"line {row.line} has {len(row.cells)} cells under {len(spans)} headers, and spaces do not show "
                "which is missing. Write - for an empty cell, or separate the columns with commas."
            )
        placed[row.line] = row._replace(cells=cells)
    return [placed.get(row.line, row) for row in data]


def _under_headers(row: Row, spans: list[tuple[int, int]]) -> list[str | float] | None:
    """One cell for each header, or None unless every word of the row stands under one header of its own."""
    cells: list[str | float] = [""] * len(spans)
    for word in WORD.finditer(row.text):
        above = [place for place, (start, end) in enumerate(spans) if start < word.end() and word.start() < end]
        if len(above) != 1 or cells[above[0]]:
            return None
        cells[above[0]] = word[1] or word[2] or ""
    return cells


def _unit_cells(row: Row, spans: list[tuple[int, int]]) -> list[str]:
    """The cells of a row of units that spaces separate, one for each header."""
    row = row._replace(text=row.text.replace("#", " ", 1))
    cells = row.text.split()
    if len(cells) == len(spans) - 1:
        cells.insert(0, "")  # ids have no unit
    placed = cells if len(cells) == len(spans) else _under_headers(row, spans)
    if placed is None:
        raise InputError(f"line {row.line} does not show which unit belongs to which column. Write - for no unit.")
    return list(map(str, placed))

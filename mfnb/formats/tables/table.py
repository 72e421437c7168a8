"""Find a table's header and id column, and match its ids to known crystals."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from mfnb import limits
from mfnb.errors import InputError
from mfnb.formats.sources import file_source
from mfnb.formats.tables import grids
from mfnb.formats.tables.grids import Row
from mfnb.formats.tables.numbers import Cells, decimal_marks, is_number, parse_column
from mfnb.names import find_name, listed, plain, with_unit
from mfnb.units import stated_unit

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".tab", ".xlsx", ".xlsm")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_FILE_ENDING = re.compile(r"\.(res|ins|cif|xyz|extxyz|json|vasp)$", re.IGNORECASE)


class _Matcher:
    """Spell an id as the landscape does, despite letter case, a file ending or lost leading zeros."""

    def __init__(self, known: Collection[str]) -> None:
        self.exact = set(known)
        self.loose: dict[str, str | None] = {}
        for name in self.exact:
            key = self._key(name)
            self.loose[key] = None if key in self.loose else name

    @staticmethod
    def _key(name: str) -> str:
        name = _FILE_ENDING.sub("", name).removeprefix("'").casefold()
        return name.lstrip("0") if name.isdecimal() else name

    def __call__(self, cell: str | float) -> str | None:
        text = _text(cell)
        return text if text in self.exact else self.loose.get(self._key(text)) if text and self.loose else None


def read_table(
    path: str | Path, id: str | None = None, known: Collection[str] = (), keys: Collection[str] = ()
) -> pd.DataFrame:
    """Read a table, indexed by id (text).

    The id column is `id`, else the one that matches the `known` ids, else one called "id". Columns named in
    `keys` stay text, and rows that differ in them may share an id. `attrs["id_column"]` names the id column.
    """
    source, match = file_source(Path(path)), _Matcher(known)
    try:
        if source.suffix not in (".xlsx", ".xlsm"):
            return _frame(grids.text_rows(source.content()), id, match, keys)
        frames, errors = {}, []
        for name, rows in grids.workbook_sheets(source.content()).items():
            try:
                frames[name] = _frame(rows, id, match, keys)
            except InputError as error:
                errors.append(f"sheet '{name}', {error}")
        if len(frames) > 1:
            raise InputError(f"the sheets {listed(frames)} all list crystals. Save the one you want on its own.")
        if not frames:
            raise InputError(" ".join(errors) or "the workbook is empty. Check that it is the right file.")
        return next(iter(frames.values()))
    except InputError as error:
        raise InputError(f"{source.place}: {error}") from None


def _frame(rows: list[Row], id: str | None, match: _Matcher, keys: Collection[str]) -> pd.DataFrame:
    header, rows = _split_header(rows, id, match)
    limits.refuse_above(limits.CRYSTALS, len(rows), "rows", "Keep an energy window of the search.")
    lines = [line for line, _ in rows]
    columns: dict[str, Cells] = {}
    all_cells = zip_longest(*(cells for _, cells in rows), fillvalue="")
    for place, (name, cells) in enumerate(zip_longest(header, all_cells), 1):
        cells = cells or [""] * len(rows)
        line = next((line for line, cell in zip(lines, cells, strict=True) if cell != ""), None)
        if not name and line and place > 1:
            raise InputError(
                f"line {line} has a cell in column {place}, which has no header. Name the column or, if a "
                "decimal comma split a number, save the table with semicolons."
            )
        if name in columns:
            raise InputError(f"two columns are called '{name}'. Rename one.")
        if name or line:
            columns[name or "column 1"] = cells

    id_column = _id_column(columns, id, match)
    ids = [match(cell) or _text(cell) for cell in columns.pop(id_column)]
    marks = set().union(*(decimal_marks(cells[:2000]) for cells in columns.values()))
    keys = [name for name in columns if plain(name) in keys]
    parsed = {
        name: list(map(_text, cells)) if name in keys else parse_column(name, cells, lines, marks)
        for name, cells in columns.items()
    }
    frame = pd.DataFrame(parsed, index=pd.Index(ids, name="id", dtype=str))
    frame.attrs["id_column"] = id_column
    return _checked_ids(frame, lines, keys)


def _split_header(rows: list[Row], id: str | None, match: _Matcher) -> tuple[list[str], list[Row]]:
    """The column names and the data rows, without titles, comments and repeats of the header."""

    def filled(row: Row) -> int:
        return sum(cell != "" for cell in row[1])

    def is_comment(row: Row) -> bool:
        return str(row[1][0]).startswith("#") and not match(row[1][0])

    def is_data(row: Row) -> bool:
        return not is_comment(row) and any(is_number(cell) or match(cell) for cell in row[1])

    def is_footer(row: Row) -> bool:
        """A spreadsheet's row of totals, or a remark."""
        first = next(cell for cell in row[1] if cell != "")
        is_remark = filled(row) == 1 and isinstance(first, str) and not re.fullmatch(r"[\w.+/-]+", first)
        return not any(map(match, row[1])) and (is_remark or plain(first).rstrip(":") in _SUMMARIES)

    def names(row: Row) -> list[str]:
        cells = [" ".join(_text(cell).split()) for cell in row[1]]
        return cells[1:] if cells[0] == "#" and len(cells) > width else [re.sub(r"^# ?(?=.)", "", cells[0]), *cells[1:]]

    top = rows[:100]
    width = Counter(len(row[1]) for row in top).most_common(1)[0][0] if top else 0
    named = [i for i, row in enumerate(top) if plain(id or "id") in map(plain, names(row)) and filled(row) > 1]
    worded = [i for i, row in enumerate(top[:-1]) if not is_data(row) and not _is_units(row)]
    if not named and not worded:
        raise InputError("there is no header above the data. Add a first line that names the columns, such as id,pbe.")
    widest = max((filled(top[i]) for i in worded), default=0)
    enough = min(widest, max(filled(row) for row in top[len(top) // 2 :]))
    leading = [i for i in worded if filled(top[i]) >= enough]
    # Of the rows of words wide enough to be the header, take the last one before the data begin.
    start = next((i for i in range(leading[0], len(top)) if is_data(top[i])), leading[0] + 1) if leading else 0
    at = named[0] if named else max(i for i in leading if i < start)
    header, body = names(rows[at]), rows[at + 1 :]
    if body and _is_units(body[0]):
        units = (str(unit).strip("()[]-") for unit in body.pop(0)[1])
        header = [with_unit(name, unit) for name, unit in zip_longest(header, units, fillvalue="")]
    body = [row for row in body if not is_comment(row) and row[1] != rows[at][1]]
    while body and len(header) > 1 and is_footer(body[-1]):
        body.pop()
    if not body:
        raise InputError("there are no rows under the header. Check that the file is complete.")
    return header, body


def _is_units(row: Row) -> bool:
    """Whether the row holds units to go with the header above it."""
    cells = [str(cell).strip("()[]") for cell in row[1]]
    return cells[0] in ("", "-") and all(cell in ("", "-") or "/" in cell or stated_unit(cell) for cell in cells)


def _text(cell: str | float) -> str:
    return cell if isinstance(cell, str) else str(int(cell)) if float(cell).is_integer() else str(cell)


def _id_column(columns: dict[str, Cells], id: str | None, match: _Matcher) -> str:
    if id is not None:
        return find_name(id, columns, "column")
    called_id = [name for name in columns if plain(name) == "id"]
    hits = {name: len(set(map(match, cells)) - {None}) for name, cells in columns.items()} if match.exact else {}
    best = [name for name in hits if hits[name] == max(hits.values()) > 0]
    if called_id and (not best or hits[called_id[0]]):
        return called_id[0]
    if len(best) == 1 or (best and all(columns[name] == columns[best[0]] for name in best)):
        return best[0]
    cause = "several columns match the crystals' names" if best else "no column is called id or holds known ids"
    raise InputError(f"{cause}. Name the id column, one of {listed(best or columns, 40)}.")


def _checked_ids(frame: pd.DataFrame, lines: list[int], keys: list[str]) -> pd.DataFrame:
    line_of = pd.Series(lines, index=frame.index)
    if "" in frame.index:
        raise InputError(f"line {line_of[['']].iloc[0]} has no id. Give it one or remove the line.")
    rounded = frame.index[frame.index.str.fullmatch(r"\d[.,]\d+E\+\d\d")]
    if len(rounded):
        raise InputError(
            f"line {line_of[[rounded[0]]].iloc[0]}: a spreadsheet has rounded the id to '{rounded[0]}'. "
            "Format the id column as text and export again."
        )
    if frame.index.has_duplicates:
        fresh = ~frame.reset_index(names="\0").duplicated().to_numpy()
        frame, line_of = frame[fresh], line_of[fresh]
    if frame.index.has_duplicates and (repeated := frame[keys].reset_index().duplicated().to_numpy()).any():
        name = frame.index[repeated][0]
        first, second = line_of[name].iloc[:2]
        raise InputError(f"lines {first} and {second} give different values for '{name}'. Keep one of them.")
    return frame

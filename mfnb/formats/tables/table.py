"""Open a table: choose its sheet, and find its columns and the crystal of each row."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from os import PathLike
from pathlib import Path

import pandas as pd

from mfnb import limits
from mfnb.errors import InputError
from mfnb.formats.sources import file_source
from mfnb.formats.tables.grids import Row, text_rows
from mfnb.formats.tables.ids import IdMatcher, find_id_column
from mfnb.formats.tables.layout import Layout, Note, find_layout
from mfnb.formats.tables.numbers import Cells, cell_text, decimal_marks, is_number, parse_column, split_quantity
from mfnb.formats.tables.workbooks import WORKBOOK_SUFFIXES, UnsavedFormula, workbook_sheets
from mfnb.names import listed, plain
from mfnb.units import parse_unit

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".tab", *WORKBOOK_SUFFIXES)
_SAMPLE_CELLS = 2000  # of each column, to tell the decimal mark
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")


@dataclass(frozen=True)
class Table:
    """The cells of a file or a sheet by column, without the id column. `ids` and `lines` have one entry a row.

    `place` names the file and the sheet in messages. Ids may repeat.
    """

    place: str
    ids: list[str]
    lines: list[int]
    columns: dict[str, Cells]
    notes: list[Note]

    def values(self, name: str) -> pd.Series:
        """A column by id: floats with NaN for empty cells, or objects if it holds text. Units are left out."""
        cells = self.columns[name]
        for line, cell in zip(self.lines, cells, strict=True):
            if isinstance(cell, UnsavedFormula):
                raise InputError(
                    f"line {line}, column '{name}': the formula {cell} has no saved result. "
                    "Open the workbook in a spreadsheet program, and save it again."
                )
        if self.has_units_in_cells(name):
            cells = [split_quantity(cell)[0] for cell in cells]
        return pd.Series(parse_column(name, cells, self.lines, self._decimal_marks), self.index, name=name)

    def has_units_in_cells(self, name: str) -> bool:
        """Whether some cell of the column is a number with its unit."""
        return name in self._columns_with_units

    def holds_numbers(self, name: str) -> bool:
        """Whether some cell of the column is a number, or would be if its formula had been calculated."""
        return any(map(_is_value, self.columns[name]))

    def only_rows(self, kept: Sequence[bool]) -> "Table":
        """The table of the rows for which `kept` is true."""
        rows = [row for row, keep in enumerate(kept) if keep]
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            lines=[self.lines[row] for row in rows],
            columns={name: [cells[row] for row in rows] for name, cells in self.columns.items()},
        )

    def without_repeats(self, frame: pd.DataFrame, keys: Sequence[str] = ()) -> pd.DataFrame:
        """A `frame` of this table's rows, less those that repeat an earlier one.

        Two rows of one id raise `InputError` if they differ, unless they differ in a column of `keys`.
        """
        if not frame.index.has_duplicates:
            return frame
        fresh = ~frame.reset_index(names="\0").duplicated().to_numpy()
        frame = frame[fresh]
        repeated = frame[list(keys)].reset_index().duplicated().to_numpy()
        if repeated.any():
            name = frame.index[repeated][0]
            lines = pd.Series(self.lines, self.index)[fresh][name].tolist()
            raise InputError(f"lines {lines[0]} and {lines[1]} give different values for '{name}'. Keep one of them.")
        return frame

    @cached_property
    def index(self) -> pd.Index:
        """The ids, as the index of a frame."""
        return pd.Index(self.ids, name="id", dtype=str)

    @cached_property
    def _columns_with_units(self) -> set[str]:
        return {name for name, cells in self.columns.items() if any(split_quantity(cell)[1] for cell in cells)}

    @cached_property
    def _decimal_marks(self) -> set[str]:
        samples = ([split_quantity(cell)[0] for cell in cells[:_SAMPLE_CELLS]] for cells in self.columns.values())
        return set().union(*map(decimal_marks, samples))


def _is_value(cell: str | float) -> bool:
    return isinstance(cell, UnsavedFormula) or is_number(split_quantity(cell)[0])


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Start the message of any `InputError` with the file's `place`."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def open_table(
    path: str | PathLike[str], id: str | None = None, known: Collection[str] = (), sheet: str | None = None
) -> Table:
    """The table in a file. The arguments are those of `read_table`."""
    source = file_source(Path(path).expanduser())
    match = IdMatcher(known)
    with naming(source.place):
        if source.suffix not in WORKBOOK_SUFFIXES:
            if sheet is not None:
                raise InputError(f"only a workbook has sheets. Leave out the sheet '{sheet}'.")
            return _table(source.place, text_rows(source.text()), id, match)
        sheets = workbook_sheets(source.content(), sheet)
        name = _only_sheet(sheets, id, match)
    place = f"{source.place}, sheet '{name}'"
    with naming(place):
        table = _table(place, sheets[name], id, match)
    return replace(table, notes=[*table.notes, Note("the sheet's name", name)])


def _only_sheet(sheets: dict[str, list[Row]], id: str | None, match: IdMatcher) -> str:
    """The one sheet that lists crystals. A sheet with a fault counts too, since it may be the one that is meant."""
    if not sheets:
        raise InputError("there is nothing on the sheet. Check that it is the right file.")
    if len(sheets) == 1:
        return next(iter(sheets))
    faults = {name: _fault(rows, id, match) for name, rows in sheets.items()}
    with_ids = [name for name, rows in sheets.items() if _names_crystals(rows, match)]
    with_header = [name for name, rows in sheets.items() if not faults[name] or _has_id_header(rows, id)]
    choices = with_ids or with_header
    if len(choices) == 1:
        return choices[0]
    if not choices:
        raise InputError(" ".join(f"On sheet '{name}', {fault}" for name, fault in faults.items()))
    remarks = "".join(f" On sheet '{name}', {faults[name]}" for name in choices if faults[name])
    raise InputError(f"the sheets {listed(choices, 40)} all list crystals. Name the sheet that you want.{remarks}")


def _names_crystals(rows: list[Row], match: IdMatcher) -> bool:
    """Whether a known id stands in a row with a number."""
    return any(any(map(match, row.cells)) and any(map(_is_value, row.cells)) for row in rows)


def _has_id_header(rows: list[Row], id: str | None) -> bool:
    return any(plain(cell) == plain(id or "id") for row in rows for cell in row.cells)


def _fault(rows: list[Row], id: str | None, match: IdMatcher) -> str:
    """Why the rows are no table of crystals, or ""."""
    try:
        table = _table("", rows, id, match)
        frame = pd.DataFrame({name: table.values(name).to_numpy() for name in table.columns}, table.index)
        table.without_repeats(frame)
    except InputError as error:
        return str(error)
    return ""


def _table(place: str, rows: list[Row], id: str | None, match: IdMatcher) -> Table:
    layout = find_layout(rows, id, match)
    limits.refuse_above(limits.CRYSTALS, len(layout.rows), "rows", "Keep an energy window of the search.")
    lines = [row.line for row in layout.rows]
    columns = _columns(layout)
    ids = [match(cell) or cell_text(cell) for cell in columns.pop(find_id_column(columns, id, match))]
    for line, name in zip(lines, ids, strict=True):
        if not name:
            raise InputError(f"line {line} has no id. Give it one or remove the line.")
        if _ROUNDED_ID.fullmatch(name):
            raise InputError(
                f"line {line}: a spreadsheet has rounded the id to '{name}'. "
                "Format the id column as text and export again."
            )
    return Table(place, ids, lines, columns, layout.notes)


def _columns(layout: Layout) -> dict[str, Cells]:
    columns: dict[str, Cells] = {}
    all_cells = zip_longest(*(row.cells for row in layout.rows), fillvalue="")
    for place, (name, cells) in enumerate(zip_longest(layout.header, all_cells), 1):
        cells = cells or [""] * len(layout.rows)
        line = next((row.line for row, cell in zip(layout.rows, cells, strict=True) if cell != ""), None)
        if not name and line is None:
            continue
        if not name and columns and all(cell == "" or parse_unit(str(cell)) for cell in cells):
            name = f"unit of {list(columns)[-1]}"
        if not name and columns:
            raise InputError(
                f"line {line} has a cell in column {place}, which has no header. Name the column or, if a "
                "decimal comma split a number, save the table with semicolons."
            )
        if name in columns:
            raise InputError(f"two columns are called '{name}'. Rename one.")
        columns[name or f"column {place}"] = cells
    return columns

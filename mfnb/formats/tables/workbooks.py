"""Split the sheets of a workbook into numbered rows of cells."""

import io
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from mfnb.errors import InputError
from mfnb.formats.sources import open_zip
from mfnb.formats.tables.grids import Row, limited
from mfnb.names import find_name
from mfnb.units import parse_unit

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


class UnsavedFormula(str):
    """The text of a formula whose result the workbook does not hold."""


def workbook_sheets(content: bytes, sheet: str | None = None) -> dict[str, list[Row]]:
    """The rows of the sheet called `sheet`, or else of each visible sheet that has any."""
    import openpyxl

    open_zip(io.BytesIO(content), "the workbook").close()
    try:
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
        results = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        if sheet is None:
            names = [each.title for each in workbook.worksheets if each.sheet_state == "visible"]
        else:
            names = [find_name(str(sheet), [each.title for each in workbook.worksheets], "sheet")]
        sheets = {name: _with_results(limited(_rows(workbook[name])), results[name]) for name in names}
    except InputError:
        raise
    except Exception as error:  # openpyxl fails in every way
        raise InputError(f"this is not a readable workbook ({error}). Save it again as xlsx.") from None
    return {name: rows for name, rows in sheets.items() if rows}


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()
    for line, cells in enumerate(sheet.rows, 1):
        row = Row(line, [_content(cell) for cell in cells])
        if row.filled:
            yield row


def _with_results(rows: list[Row], results: Any) -> list[Row]:
    """The rows with each formula replaced by its saved result, where there is one."""
    with_formulas = {row.line: row for row in rows if any(isinstance(cell, UnsavedFormula) for cell in row.cells)}
    if not with_formulas:
        return rows
    results.reset_dimensions()
    saved = []
    for line, cells in enumerate(results.rows, 1):
        if line in with_formulas:
            row = with_formulas[line]
            for place, cell in enumerate(cells):
                has_result = cell.value is not None or cell.data_type != "n"  # empty text is a result too
                if isinstance(row.cells[place], UnsavedFormula) and has_result:
                    saved.append((row, place, cell))
    if any(cell.value != 0 for _, _, cell in saved):  # programs that cannot calculate save 0 for every formula
        for row, place, cell in saved:
            row.cells[place] = _content(cell)
    return [row for row in rows if row.filled]


def _content(cell: Any) -> str | float:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "f":
        return UnsavedFormula(getattr(value, "text", value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    unit = _shown_unit(cell.number_format)
    return f"{value:.16e} {unit}" if unit else value


@lru_cache(maxsize=256)
def _shown_unit(number_format: str | None) -> str:
    """The energy unit that a number format such as `0.00 "kcal/mol"` shows after the number."""
    literals = re.findall(r'"([^"]*)"|\\(.)', (number_format or "").partition(";")[0])
    text = "".join(quoted or escaped for quoted, escaped in literals).strip()
    return text if parse_unit(text) else ""

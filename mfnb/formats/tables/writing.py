"""Write a table as CSV or as a workbook, in which text stays text."""

import io
import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd

_FORMULA_STARTS = tuple("=+-@\t\r")
_HEADER_COLOUR = "E8EDF2"
_NARROWEST = 9  # characters
_WIDEST = 48
_WIDEST_HEADER = 22  # a longer header wraps
_LINE_HEIGHT = 15  # points
_SHOWN_DIGITS = 3  # of the spread of a column; the cells keep every digit
_FEWEST_DECIMALS = 2
_MOST_DECIMALS = 6
_LARGE = 1000  # numbers that are this large, and this far apart, show no decimals


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as a column, if the index has a name."""
    return table.reset_index(drop=table.index.name is None or table.index.name in table.columns)


def csv_text(table: pd.DataFrame, separator: str = ",") -> str:
    """The table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell

    table = flat(table)
    for name in table.columns[[not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]]:
        table[name] = table[name].map(inert)
    return str(table.rename(columns=inert).to_csv(index=False, sep=separator, lineterminator="\n"))


def workbook_bytes(table: pd.DataFrame) -> bytes:
    """The table as xlsx, with a bold header that stays in view, and columns as wide as their contents."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
    from openpyxl.utils import get_column_letter

    table = flat(table)
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("mfnb")
    sheet.freeze_panes = "B2"
    columns = [column for _, column in table.items()]
    formats = [_number_format(column) for column in columns]
    headers = []
    header_lines = 1
    for place, (column, number_format) in enumerate(zip(columns, formats, strict=True), 1):
        name = str(column.name)
        width = max(_NARROWEST, _content_width(column, number_format), min(len(name), _WIDEST_HEADER))
        sheet.column_dimensions[get_column_letter(place)].width = min(width, _WIDEST) + 2
        header_lines = max(header_lines, len(textwrap.wrap(name, width)))
        header = _cell(sheet, name, "")
        header.font = Font(name="Calibri", size=11, bold=True)
        header.fill = PatternFill("solid", fgColor=_HEADER_COLOUR)
        header.border = Border(bottom=Side("thin"))
        header.alignment = Alignment("right" if number_format else "left", "bottom", wrap_text=True)
        headers.append(header)
    sheet.row_dimensions[1].height = _LINE_HEIGHT * header_lines + 3
    sheet.append(headers)
    for row in table.astype(object).to_numpy().tolist():
        sheet.append([_cell(sheet, value, number_format) for value, number_format in zip(row, formats, strict=True)])
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def _cell(sheet: Any, value: Any, number_format: str) -> Any:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if isinstance(value, str):
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        cell.data_type = "s"
        return cell
    if pd.isna(value):
        return None
    if not number_format:
        return value
    if math.isinf(value):
        return _cell(sheet, str(value), "")
    cell = WriteOnlyCell(sheet, value)
    cell.number_format = number_format
    return cell


def _finite(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float, na_value=np.nan)
    return np.asarray(values[np.isfinite(values)])


def _number_format(column: pd.Series) -> str:
    """Excel's format for a column of numbers, with enough decimals to tell them apart; "" for other columns."""
    if not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
        return ""
    values = _finite(column)
    if (values == np.rint(values)).all():
        return "0"
    spread = np.ptp(values) or np.abs(values).max()
    decimals = max(_FEWEST_DECIMALS, _SHOWN_DIGITS - math.ceil(math.log10(spread)))
    if np.median(np.abs(values)) > _LARGE and spread > _LARGE:
        return "0"
    if decimals > _MOST_DECIMALS and np.abs(values).max() < 1:
        return "0.00E+00"
    return "0." + "0" * min(decimals, _MOST_DECIMALS)


def _content_width(column: pd.Series, number_format: str) -> int:
    if not number_format:
        return max((len(str(value)) for value in column.dropna()), default=0)
    largest = np.abs(_finite(column)).max(initial=0)
    return len(f"-{largest:.0f}") + len(number_format) - 1

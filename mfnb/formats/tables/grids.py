"""Split a text file or a workbook into numbered rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from mfnb import limits
from mfnb.errors import InputError
from mfnb.formats.sources import open_zip

Row = tuple[int, list[str | float]]  # line number, cells
_SEPARATORS = ("\t", ";", "|", ",", " ")  # a tie goes to the earlier, which is less likely to be part of a cell
_MOST_ROWS = limits.CRYSTALS + 1000


def text_rows(content: bytes) -> list[Row]:
    """The rows that are not empty, split by the separator that gives the most even table."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text. Save the file as CSV UTF-8 or as xlsx.") from None
    if "\0" in text:
        raise InputError("this is not UTF-8 text. Save the file as CSV UTF-8 or as xlsx.")
    rows = _limited(_split(text, max(_SEPARATORS, key=lambda separator: _evenness(text[:200_000], separator))))
    swallowing = (line - cell.count("\n") for line, cells in rows for cell in map(str, cells) if "\n" in cell)
    if text.count('"') % 2 and (line := next(swallowing, 0)):
        raise InputError(f"a quotation mark near line {line} is never closed. Close or remove it.")
    return rows


def workbook_sheets(content: bytes) -> dict[str, list[Row]]:
    """The rows that are not empty of each visible sheet."""
    import openpyxl

    open_zip(io.BytesIO(content), "the workbook").close()
    try:
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()
            rows = ((line, [_cell(value) for value in row]) for line, row in enumerate(sheet.values, 1))
            if sheet.sheet_state == "visible":
                sheets[sheet.title] = _limited(row for row in rows if any(cell != "" for cell in row[1]))
    except InputError:
        raise
    except Exception as error:  # openpyxl fails in every way
        raise InputError(f"this is not a readable workbook ({error}). Save it again as xlsx.") from None
    return {name: rows for name, rows in sheets.items() if rows}


def _cell(value: object) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return "" if value is None else str(value).strip()


def _limited(rows: Iterator[Row]) -> list[Row]:
    kept = list(islice(rows, _MOST_ROWS + 1))
    limits.refuse_above(_MOST_ROWS, len(kept), "or more rows", "Keep an energy window of the search.")
    return kept


def _split(text: str, separator: str) -> Iterator[Row]:
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if separator == " ":
        lines = (" ".join(re.sub(r"(?<=\S)\s+#\s.*", "", line).split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            stripped: list[str | float] = [cell.strip() for cell in cells]
            if any(stripped):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} cannot be split ({error}). Close its quotation mark.") from None


def _evenness(sample: str, separator: str) -> float:
    """How well a separator splits the sample: many rows of one width, or shorter rows under a wide header."""
    try:
        widths = [len(cells) for _, cells in islice(_split(sample, separator), 60)]
    except InputError:
        return 0
    tally = Counter(width for width in widths if width > 1)
    even = max(tally.values(), default=0)
    return even if separator in ", " else max(even, tally.total() - 0.5) + (even > 1) * 0.6

"""Split the text of a table into numbered rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mfnb import limits
from mfnb.errors import InputError

_SEPARATORS = ("\t", ";", "|", ",", " ")  # a tie goes to the earlier, which is less likely to be part of a cell
_MOST_ROWS = limits.CRYSTALS + 1000  # leaves room for titles and comments
_SAMPLE_CHARACTERS = 200_000
_SAMPLE_ROWS = 60
WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')  # one cell of a row that spaces separate
_TRAILING_COMMENT = re.compile(r"(?<=\S)\s+#\s(.*)")


class Row(NamedTuple):
    """A row that is not empty. Where spaces separate the cells, `text` is its line, less the `comment` at its end."""

    line: int
    cells: list[str | float]
    text: str = ""
    comment: str = ""

    @property
    def filled(self) -> list[str | float]:
        """The cells that hold something."""
        return [cell for cell in self.cells if cell != ""]


def text_rows(text: str) -> list[Row]:
    """The rows, split by the separator that gives the most even table."""
    if "\0" in text:
        raise InputError("this is not a text file. Save the table as CSV or as xlsx.")
    separator = max(_SEPARATORS, key=lambda separator: _evenness(text[:_SAMPLE_CHARACTERS], separator))
    rows = limited(_split(text, separator))
    if text.count('"') % 2:
        for row in rows:
            breaks = sum(str(cell).count("\n") for cell in row.cells)
            if breaks:
                raise InputError(f"a quotation mark near line {row.line - breaks} is never closed. Close or remove it.")
    return rows


def limited(rows: Iterator[Row]) -> list[Row]:
    """All the rows, or `InputError` as soon as there are too many."""
    kept = list(islice(rows, _MOST_ROWS + 1))
    limits.refuse_above(_MOST_ROWS, len(kept), "or more rows", "Keep an energy window of the search.")
    return kept


def _split(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    if separator == " ":
        yield from _split_at_spaces(lines)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            stripped: list[str | float] = [cell.strip() for cell in cells]
            if any(stripped):
                yield Row(reader.line_num, stripped)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} cannot be split ({error}). Close its quotation mark.") from None


def _split_at_spaces(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        line = line.rstrip().expandtabs()
        comment = _TRAILING_COMMENT.search(line)
        text = line[: comment.start()] if comment else line
        cells = [quoted or word for quoted, word in WORD.findall(text)]
        if any(cells):
            yield Row(number, cells, text, comment[1] if comment else "")


def _evenness(sample: str, separator: str) -> float:
    """How well a separator splits the sample: many rows of one width, or shorter rows under a wide header."""
    try:
        rows = list(islice(_split(sample, separator), _SAMPLE_ROWS))
    except InputError:
        return 0
    rows = [row for row in rows if not str(row.cells[0]).startswith("#")] or rows
    if separator == " " and rows:
        # Lines such as "a, 1.5" and "a,-84.5 kJ/mol" split evenly at spaces too, but commas then cling to words.
        rows = [row for row in rows if not re.search(r"[^\d\s],|,(?!\d)|,\d+\.|\.\d+,", row.text)]
    tally = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    even = max(tally.values(), default=0)
    if separator in ", ":
        return even
    # The rarer separators are seldom in a file by chance, so their uneven rows count too, and they win a near tie.
    return max(even, tally.total() - 0.5) + (0.6 if even > 1 else 0)

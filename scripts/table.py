"""The table of an example, which is also the record of what is still to be calculated."""

import csv
import fcntl
from collections.abc import Callable

from scripts.examples import Example
from scripts.shelx import Block, read_blocks

Row = dict[str, str]


def read_table(example: Example) -> list[Row]:
    with example.table_file.open(newline="") as file:
        return list(csv.DictReader(file))


def write_table(example: Example, rows: list[Row]) -> None:
    example.scratch.mkdir(parents=True, exist_ok=True)
    unfinished = example.scratch / "table.csv"
    with unfinished.open("w", newline="") as file:
        writer = csv.DictWriter(file, example.columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    unfinished.replace(example.table_file)


def update_row(example: Example, crystal_id: str, cells: Row) -> None:
    """Change one row. Several levels may do so at the same time."""
    with example.structures_file.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        write_table(example, [row | cells if row["id"] == crystal_id else row for row in read_table(example)])


def fill_column(example: Example, column: str, calculate: Callable[[Block], Row]) -> None:
    """Calculate every crystal whose cell in a column is empty, saving after each."""
    missing = {row["id"] for row in read_table(example) if not row[column]}
    for block in read_blocks(example.structures_file):
        if block.id in missing:
            cells = calculate(block)
            update_row(example, block.id, cells)
            print(block.id, cells, flush=True)

"""A whole table as a frame."""

from collections.abc import Collection
from os import PathLike
from typing import NamedTuple

import pandas as pd

from mfnb.formats.tables.numbers import cell_text
from mfnb.formats.tables.stated import StatedUnits
from mfnb.formats.tables.table import Table, naming, open_table
from mfnb.names import plain, with_unit
from mfnb.units import stated_unit


class Columns(NamedTuple):
    """A `frame` indexed by id, and the unit that the file states for each of its columns ("" for none)."""

    frame: pd.DataFrame
    units: dict[str, str]


def read_table(
    path: str | PathLike[str],
    id: str | None = None,
    known: Collection[str] = (),
    keys: Collection[str] = (),
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table, indexed by id (text). A unit in a column's cells moves to its header.

    Args:
        path: A .csv, .tsv, .txt, .dat or .xlsx file.
        id: The id column. By default it is the one that matches the `known` ids, else one called "id".
        known: Ids that the table's ids are matched to, despite letter case, a file ending or lost leading zeros.
        keys: Columns, in lower case, that stay text. Rows that differ in them may share an id.
        sheet: The sheet of a workbook. It is needed if several list crystals.
    """
    table = open_table(path, id, known, sheet)
    key_columns = [name for name in table.columns if plain(name) in keys]
    columns = {}
    with naming(table.place):
        for name, cells in table.columns.items():
            if name in key_columns:
                columns[name] = [cell_text(cell) for cell in cells]
            elif table.has_units_in_cells(name):
                values, unit = StatedUnits(table).quantities(name)
                columns[name if stated_unit(name) else with_unit(name, unit)] = values.to_numpy()
            else:
                columns[name] = table.values(name).to_numpy()
        return table.without_repeats(pd.DataFrame(columns, table.index), key_columns)


def columns_with_units(table: Table) -> Columns:
    """Each column of the table in one unit. Columns that only hold units are left out."""
    with naming(table.place):
        stated = StatedUnits(table)
        columns = {name: stated.quantities(name) for name in table.columns if name not in stated.unit_columns}
        frame = pd.DataFrame({name: column.values.to_numpy() for name, column in columns.items()}, table.index)
        return Columns(table.without_repeats(frame), {name: column.unit for name, column in columns.items()})

"""Read one level's results from a table, with their units."""

from collections.abc import Collection, Iterable
from itertools import pairwise
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.crystals.landscape import as_numbers
from mfnb.dimensions import same_unit
from mfnb.errors import InputError
from mfnb.formats.tables.choosing import Subject, levels_in, own_rows, value_column
from mfnb.formats.tables.claims import header_claims
from mfnb.formats.tables.numbers import is_empty
from mfnb.formats.tables.stated import StatedUnits
from mfnb.formats.tables.table import Table, naming, open_table
from mfnb.formats.tables.words import LATTICE_WORDS, header_words, words
from mfnb.names import find_name
from mfnb.units import molar_factor, parse_unit


class TableResults(NamedTuple):
    """One level's results as a table gives them.

    Attributes:
        place: The file and its sheet.
        column: The header of the values.
        values: By id, without the empty cells.
        errors: Standard errors by id, each in its value's unit, or None.
        units: Each value's unit by id. All are "" if no unit is stated or given.
        is_lattice_energy: Whether the table says that these are lattice or relative energies, and so no totals.
    """

    place: str
    column: str
    values: pd.Series
    errors: pd.Series | None
    units: pd.Series
    is_lattice_energy: bool


def read_results(
    path: str | PathLike[str],
    subject: Subject,
    level: str,
    known: Collection[str],
    *,
    column: str | None = None,
    id: str | None = None,
    unit: str | None = None,
    errors: str | None = None,
    sheet: str | None = None,
) -> TableResults:
    """Read one level's values. Whatever is not sure raises `InputError`, with the choices.

    Args:
        path: The table.
        subject: The property.
        level: One of its levels.
        known: The ids of the study's crystals.
        column: The column of values. By default it is the one whose header says that it is the level's.
        id: The id column, if it cannot be told.
        unit: The values' unit. It may add to what the table states, but not contradict it.
        errors: A column of standard errors.
        sheet: The sheet of a workbook, if several list crystals.
    """
    table = open_table(path, id, known, sheet)
    with naming(table.place):
        table = own_rows(table, subject, level)
        error_column = find_name(errors, table.columns, "column") if errors else None
        if column:
            column = find_name(column, table.columns, "column")
        else:
            taken = [*StatedUnits(table).unit_columns, *([error_column] if error_column else [])]
            column = value_column(table, subject, level, taken)
        table = table.only_rows([not is_empty(cell) for cell in table.columns[column]])
        if not table.ids:
            raise InputError(f"Column '{column}' holds no values. Fill them in, or name another column.")

        values = as_numbers(table.values(column), f"Column '{column}'")
        not_units = [*words(level), *words(subject.name)]
        units = StatedUnits(table).of_rows(column, given=unit, target=subject.unit, not_units=not_units)
        frame = pd.DataFrame({"value": values.to_numpy(), "unit": units}, table.index)
        if error_column:
            frame["error"] = _errors(table, error_column, units)
        frame = table.without_repeats(frame).dropna(subset="value")
    return TableResults(
        place=table.place,
        column=column,
        values=frame["value"],
        errors=frame["error"] if error_column else None,
        units=frame["unit"],
        is_lattice_energy=says_lattice_energy(column, [note.text for note in table.notes]),
    )


def table_levels(
    path: str | PathLike[str], subject: Subject, known: Collection[str], id: str | None = None, sheet: str | None = None
) -> list[str]:
    """The subject's levels that a table names, in its headers or its level column. See `read_results`."""
    return levels_in(open_table(path, id, known, sheet), subject)


def says_lattice_energy(header: str, titles: Iterable[str] = ()) -> bool:
    """Whether a header, or a title above it, says that the energies are lattice or relative ones, and so no totals."""
    said = header_words(header)
    for title in titles:
        said += [word for word, after in pairwise(words(title)) if after in ("energy", "energies")]
    return not LATTICE_WORDS.isdisjoint(said) and "total" not in said


def _errors(table: Table, name: str, value_units: list[str]) -> np.ndarray:
    """The standard errors in their values' units, which they share unless their own header or cells state one."""
    errors = as_numbers(table.values(name), f"Column '{name}'").to_numpy(copy=True)
    if not table.has_units_in_cells(name) and all(claim.unsure for claim in header_claims(name)):
        return errors
    for row, (unit, value_unit) in enumerate(zip(StatedUnits(table).of_rows(name), value_units, strict=True)):
        if unit in ("", value_unit) or same_unit(unit, value_unit):
            continue
        own = parse_unit(unit)
        wanted = parse_unit(value_unit)
        if not (own and own.name and wanted) or own.completed().per not in ("", wanted.completed().per):
            raise InputError(
                f"The errors in '{name}' are in {unit}, but the values are in {value_unit or 'no stated unit'}. "
                "Give both in one unit."
            )
        errors[row] *= molar_factor(own.name, wanted.name)
    return errors

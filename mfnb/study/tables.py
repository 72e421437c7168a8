"""Bring values into a study from the user's tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from mfnb.crystals.landscape import Landscape, Origin, as_numbers
from mfnb.errors import InputError
from mfnb.formats.tables import read_table
from mfnb.names import bare, find_name, listed, plain
from mfnb.result import Result
from mfnb.study.results import Doubt
from mfnb.study.study import Study
from mfnb.units import stated_unit

_KEYS = ("property", "level")


def record_columns(
    study: Study,
    name: str,
    columns: Mapping[str, str],
    unit: str | None = None,
    ids: Iterable[str] | None = None,
    *,
    source: Landscape | None = None,
    insist: bool = False,
) -> None:
    """Record columns of the landscape's table, all or none. Energies whose unit nobody has stated are refused.

    Args:
        study: Where they go.
        name: The property.
        columns: The column of each level.
        unit: Their energy unit, if their files do not state it.
        ids: Only these crystals.
        source: The landscape whose table holds them, if not the study's own.
        insist: Record values that the checks take for a slip.
    """
    landscape = source or study.landscape
    item = study.get_property(name)
    with study.transaction(f"Recorded the columns {listed(columns.values())}"):
        for level in sorted(columns, key=lambda level: item.levels[item.level(level)]):
            values = landscape.column(columns[level])
            origin = landscape.origins.get(str(values.name), Origin("the table"))
            if item.is_energy and item.converts and not (unit or origin.unit):
                raise InputError(
                    f"Nothing states the unit of '{values.name}' ({origin.source}). Give it, such as kJ/mol or eV/cell."
                )
            own_unit = _unit(study, name, unit, origin.unit)
            wanted = (values if ids is None else values[list(ids)]).dropna()
            place = f"'{values.name}', {origin.source}"
            results = {id: Result(value, unit=own_unit, source=place) for id, value in wanted.items()}
            study.book(name, level, results, Doubt.INSIST if insist else Doubt.REFUSE)


def record_table(
    study: Study,
    name: str,
    level: str,
    path: str | PathLike[str],
    *,
    column: str | None = None,
    id: str | None = None,
    unit: str | None = None,
    errors: str | None = None,
    total: bool | None = None,
) -> int:
    """Record a table of results, and return how many values were new or changed.

    `column` is by default the one named after the level, or the only one that holds numbers. `errors` names a column
    of standard errors. The values are in `unit`, else the one that their header states, else the property's.
    """
    item = study.get_property(name)
    level, table = item.level(level), read_table(Path(path), id, known=study.landscape.ids, keys=_KEYS)
    try:
        table = _own_rows(table, {"property": item.name, "level": level})
        sds = table.pop(find_name(errors, table.columns, "column")) if errors else None
        column = find_name(column, table.columns, "column") if column else _value_column(table, level, item.name)
        values = as_numbers(table[column], f"Column '{column}'")
        unit = _unit(study, name, unit, str(stated_unit(column) or ""))
        return study.record(name, level, values, errors=sds, source=f"'{column}' of {path}", unit=unit, total=total)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_batch(path: str | PathLike[str], landscape: Landscape) -> pd.DataFrame:
    """A batch that was saved as a table."""
    table = read_table(Path(path), known=landscape.ids, keys=_KEYS)
    return table.rename(columns=plain).reset_index()


def _unit(study: Study, name: str, given: str | None, stated: str) -> str | None:
    """A stated energy unit matters only to a property that has one."""
    return given or (stated if stated and study.get_property(name).converts else None)


def _own_rows(table: pd.DataFrame, wanted: Mapping[str, str]) -> pd.DataFrame:
    """Of a saved batch with results filled in, the rows of one level, without the batch's own columns."""
    names = {plain(column): column for column in table.columns}
    for key in wanted.keys() & names.keys():
        table = table[table[names[key]].map(plain) == plain(wanted[key])].drop(columns=names[key])
        if not len(table):
            raise InputError(f"No row has the {key} '{wanted[key]}'. Check the {key}.")
    return table.drop(columns=[names["cost"]] if {"cost", "level"} <= names.keys() else [])


def _value_column(table: pd.DataFrame, level: str, name: str) -> str:
    if len(named := [column for column in table.columns if bare(column) == plain(level)]) == 1:
        return str(named[0])
    numeric = [column for column in table.columns if pd.to_numeric(table[column], errors="coerce").notna().any()]
    if len(numeric) != 1:
        raise InputError(f"It is not clear which column holds {level} {name}. Name one of {listed(table.columns, 40)}.")
    return str(numeric[0])

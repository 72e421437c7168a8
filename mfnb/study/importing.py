"""Bring values and known forms into a study from the user's files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from mfnb.crystals.landscape import Landscape, Origin, as_numbers
from mfnb.errors import InputError, require_positive
from mfnb.formats.tables import read_table
from mfnb.names import bare, find_name, listed, plain
from mfnb.study.ledger import Ledger
from mfnb.study.property import Property
from mfnb.study.study import Study
from mfnb.units import stated_unit

_KEYS = ("property", "level")


def record_columns(
    study: Ledger, name: str, columns: Mapping[str, str], unit: str | None = None, ids: Iterable[str] | None = None
) -> None:
    """Record a column of the landscape's table for each level in `columns`, for `ids` or for all crystals.

    Energies are in `unit`, else in the one that their file states. They are refused if neither is known.
    """
    landscape, item = study.landscape, study.get_property(name)
    for level, column in columns.items():
        values = landscape.column(column)
        source, stated = landscape.origins.get(str(values.name), Origin("the table"))
        if stated_unit(item.unit) and not (unit or stated):
            raise InputError(
                f"Nothing states the unit of '{values.name}' ({source}). Give it, such as kJ/mol or eV/cell."
            )
        own = values if ids is None else values[list(ids)]
        study.record(name, level, own, source=f"'{values.name}', {source}", unit=_unit(study, name, unit, stated))


def start_study(
    path: str | PathLike[str] | None,
    landscape: Landscape,
    item: Property,
    columns: Mapping[str, str],
    unit: str | None = None,
    window: float | None = None,
    seed: int = 0,
) -> Study:
    """Create a study of one property and record `columns` as `record_columns` does, all or nothing.

    `window` keeps only the crystals within that distance of the best value in the first column, in the property's unit.
    """
    if window is not None:
        if not columns:
            raise InputError("A window needs values to go by. Name the column of the cheapest level.")
        values = start_study(None, landscape, item, columns, unit).values(item.name, next(iter(columns)))["value"]
        losses = item.sign * values
        landscape = landscape.select(losses.index[losses <= losses.min() + require_positive(window, "The window")])
    with Study.creating(path, landscape, [item], seed) as study:
        record_columns(study, item.name, columns, unit)
    return study


def record_table(
    study: Ledger,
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


def match_known_form(study: Ledger, path: str | PathLike[str], label: str | None = None) -> pd.DataFrame:
    """Compare an experimental structure with the landscape, and label the best match, if there is one, as known.

    Returns the closest crystals, best first: molecules matched, the cluster size, rmsd in Å, and whether they match.
    """
    from mfnb.crystals.known_forms import match_structure
    from mfnb.formats.structures.collection import read_observed

    study.landscape.require_structures()
    closest = match_structure(study.landscape.crystals, study.landscape.ids, read_observed(Path(path)))
    if closest["match"].iloc[0]:
        study.mark_known(closest.index[0], label or Path(path).stem)
    return closest


def _unit(study: Ledger, name: str, given: str | None, stated: str) -> str | None:
    """A stated energy unit matters only to a property that has one."""
    return given or (stated if stated and stated_unit(study.get_property(name).unit) else None)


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

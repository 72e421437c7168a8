"""Commands that make a study and put things into it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mfnb.cli.terminal import IdColumn, PropertyName, StudyFile, numbers, open_study, pairs, property_name, say, show
from mfnb.errors import InputError

if TYPE_CHECKING:
    from mfnb.study.property import Property

Structures = Annotated[list[Path], typer.Argument(help="Structure files, folders or zips, or a table alone.")]
Tables = Annotated[list[Path] | None, typer.Option("--table", "-t", help="A table to join by id.")]
Levels = Annotated[list[str], typer.Option("--level", "-l", help="NAME=COST in CPU hours per crystal, cheapest first.")]
Given = Annotated[list[str] | None, typer.Option("--given", "-g", help="LEVEL=COLUMN of values that the files hold.")]
Goal = Annotated[str, typer.Option(help="min or max.")]
Descriptor = Annotated[list[str] | None, typer.Option(help="chemistry, pores, symmetry-functions, jarvis, or columns.")]
Model = Annotated[str, typer.Option(help="default, paper or mo-pdts.")]
GivenUnit = Annotated[str | None, typer.Option(help="The given columns' unit, if their files do not state it.")]


def inspect(structures: Structures, table: Tables = None, id: IdColumn = None) -> None:
    """Show what mfnb reads from files: columns with their sources and units, rejections and suspect structures."""
    from mfnb.crystals.checks import find_problems
    from mfnb.formats.landscapes import read_landscape

    landscape = read_landscape(structures, table, id)
    say(landscape.summary())
    show(landscape.column_sources())
    show(find_problems(landscape), 50)


def create(
    path: StudyFile,
    structures: Structures,
    level: Levels,
    table: Tables = None,
    id: IdColumn = None,
    given: Given = None,
    given_unit: GivenUnit = None,
    window: Annotated[
        float | None, typer.Option(help="Keep the crystals this close to the lowest given value.")
    ] = None,
    name: Annotated[str, typer.Option("--property", "-p")] = "energy",
    unit: Annotated[str | None, typer.Option(help="The unit to work in; kJ/mol for an energy.")] = None,
    goal: Goal = "min",
    descriptor: Descriptor = None,
    model: Model = "default",
    seed: int = 0,
) -> None:
    """Start a study with one property. Never overwrites."""
    from mfnb.formats.exports import require_new
    from mfnb.formats.landscapes import read_landscape
    from mfnb.study.importing import start_study

    require_new(path)
    item = _property(name, level, unit, goal, descriptor, model)
    landscape = read_landscape(structures, table, id)
    say(landscape.summary())
    study = start_study(path, landscape, item, pairs(given, "LEVEL=COLUMN"), given_unit, window, seed)
    status(study.path or path)


def define(
    path: StudyFile,
    name: str,
    level: Levels,
    given: Given = None,
    given_unit: GivenUnit = None,
    unit: str | None = None,
    goal: str | None = None,
    descriptor: Descriptor = None,
    model: str | None = None,
) -> None:
    """Add a property, or change the levels, costs or model of one."""
    from mfnb.study.importing import record_columns

    study = open_study(path)
    old = study.properties.get(name)
    if old:
        unit, goal, model = old.unit if unit is None else unit, goal or old.goal, model or old.model
    item = _property(name, level, unit, goal or "min", descriptor or (old and old.descriptor), model or "default")
    with study.store.writing():
        study.set_property(item)
        record_columns(study, name, pairs(given, "LEVEL=COLUMN"), given_unit)
    status(path)


def _property(name: str, level: list[str], unit: str | None, goal: str, descriptor: Any, model: str) -> Property:
    from mfnb.study.property import Property

    unit = ("kJ/mol" if "energy" in name.lower() else "") if unit is None else unit
    descriptor = descriptor[0] if isinstance(descriptor, list) and len(descriptor) == 1 else descriptor
    return Property(name, levels=numbers(level, "NAME=COST"), unit=unit, goal=goal, descriptor=descriptor, model=model)


def add(
    path: StudyFile,
    structures: Structures,
    table: Tables = None,
    id: IdColumn = None,
    given: Given = None,
    given_unit: GivenUnit = None,
    name: PropertyName = None,
) -> None:
    """Add crystals to a study."""
    from mfnb.formats.landscapes import read_landscape
    from mfnb.study.importing import record_columns

    study, more = open_study(path), read_landscape(structures, table, id)
    say(more.summary())
    with study.store.writing():
        added = study.add_crystals(more)
        if given:
            record_columns(study, property_name(study, name), pairs(given, "LEVEL=COLUMN"), given_unit, added)
    say(f"Added {len(added):,} crystals.")


def record(
    path: StudyFile,
    level: str,
    table: Annotated[Path, typer.Argument(help="A CSV, TSV or xlsx file of ids and values.")],
    column: Annotated[str | None, typer.Option(help="The values' column, if it cannot be told.")] = None,
    id: IdColumn = None,
    unit: Annotated[
        str | None, typer.Option(help="Such as eV/cell. By default the header's, else the property's.")
    ] = None,
    errors: Annotated[str | None, typer.Option(help="A column of standard errors.")] = None,
    total: Annotated[
        bool | None, typer.Option("--total/--lattice", help="Per-cell and per-atom energies count as total.")
    ] = None,
    name: PropertyName = None,
) -> None:
    """Record a table of results. A changed value supersedes the old one, which stays in the history."""
    from mfnb.study.importing import record_table

    study = open_study(path)
    name = property_name(study, name, level)
    count = record_table(study, name, level, table, column=column, id=id, unit=unit, errors=errors, total=total)
    values = study.values(name, level)["value"]
    span = f", from {values.min():.6g} to {values.max():.6g} {study.get_property(name).unit}".rstrip() * bool(
        len(values)
    )
    say(f"Recorded {count:,} new or changed values. Level {level} has {len(values):,}{span}.")


def withdraw(path: StudyFile, level: str, ids: list[str], reason: str = "", name: PropertyName = None) -> None:
    """Take wrong values out of the model. They stay in the history."""
    study = open_study(path)
    study.withdraw(property_name(study, name, level), level, ids, reason)
    status(path)


def reference(
    path: StudyFile,
    level: str,
    value: Annotated[float, typer.Option(help="The gas-phase energy of one formula unit.")],
    unit: Annotated[str, typer.Option(help="Such as eV or hartree.")],
    name: PropertyName = None,
) -> None:
    """Set a level's gas-phase reference, which turns its total energies into lattice energies."""
    study = open_study(path)
    study.set_reference(property_name(study, name, level), level, value, unit)


def known(
    path: StudyFile,
    crystal: Annotated[str, typer.Argument(help="An experimental structure file to match, or a crystal's id.")],
    label: Annotated[str | None, typer.Option(help="Such as 'form I'.")] = None,
) -> None:
    """Label a crystal as a known form. An experimental structure is matched without its hydrogens."""
    from mfnb.study.importing import match_known_form

    study = open_study(path)
    if crystal in study.landscape:
        study.mark_known(crystal, label or "known")
        say(f"Labelled {crystal}.")
        return
    closest = match_known_form(study, crystal, label)
    show(closest.head(5).rename(columns={"molecules": "molecules of 15", "rmsd": "rmsd (Å)"}))
    if not closest["match"].iloc[0]:
        raise InputError(f"No crystal matches {crystal}. To label the closest all the same, give its id.")
    say(f"Labelled {closest.index[0]}.")


def status(path: StudyFile) -> None:
    """Show what is computed, pending and failed, and the cost so far."""
    from mfnb.study.overview import cost_sentence, status_table

    study = open_study(path)
    say(cost_sentence(study))
    show(status_table(study))
    show(study.jobs("failed")[["id", "level", "reason"]], 20)


COMMANDS = (inspect, create, define, add, record, withdraw, reference, known, status)

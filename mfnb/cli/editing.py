"""Commands that decide, correct and undo things in a study."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from mfnb.cli.terminal import IdColumn, Overwrite, PropertyName, StudyFile, open_study, property_name, say, show

Members = Annotated[list[str] | None, typer.Option(help="An id or label. Give the option once for each crystal.")]


def accept(path: StudyFile, level: str, ids: list[str], name: PropertyName = None) -> None:
    """Let flagged values into the model and the ranking."""
    study = open_study(path)
    study.accept(property_name(study, name, level), level, ids)
    say(f"Accepted. {len(study.flagged()):,} values are still flagged.")


def packings(path: StudyFile, join: Members = None, split: Members = None) -> None:
    """List the crystals that are one structure, or join or split some."""
    study = open_study(path)
    with study.transaction("Joined or split packings"):
        if split:
            study.split(split)
        if join:
            study.join(join)
    standing = study.packings()
    members = standing.index.to_series().groupby(standing, sort=False).agg(list)
    shared = members[members.map(len) > 1]
    show(shared.map(", ".join).rename("members").to_frame(), 50)
    say(f"{len(standing):,} crystals in {len(members):,} packings.")


def columns(path: StudyFile, table: Path, id: IdColumn = None) -> None:
    """Add a table's columns to the study's own, for instance to learn from them."""
    from mfnb.formats.tables import read_table
    from mfnb.names import listed

    study = open_study(path)
    frame = read_table(table, id, known=study.landscape.ids)
    study.add_columns(frame)
    say(f"Saved {listed(frame.columns, 20)}.")


def rename(
    path: StudyFile,
    new_name: str,
    level: Annotated[str | None, typer.Option(help="Rename this level, and not the property.")] = None,
    name: PropertyName = None,
) -> None:
    """Rename a property or one of its levels. Values and jobs follow."""
    study = open_study(path)
    name = property_name(study, name, level)
    if level:
        study.rename_level(name, level, new_name)
    else:
        study.rename_property(name, new_name)
    say(f"Renamed '{level or name}' to '{new_name}'.")


def remove(path: StudyFile, name: Annotated[str, typer.Argument(metavar="PROPERTY")]) -> None:
    """Remove a property. Its values stay in the history, and undo brings it back."""
    open_study(path).remove_property(name)
    say(f"Removed '{name}'.")


def changes(path: StudyFile, rows: Annotated[int, typer.Option(help="How many of the latest to print.")] = 20) -> None:
    """List what was done to the study."""
    show(open_study(path).changes().tail(rows))


def undo(path: StudyFile, change: Annotated[int | None, typer.Argument(help="By default, the last.")] = None) -> None:
    """Undo a change, such as an import."""
    say(f"Undid: {open_study(path).undo(change)}.")


def rescue(
    path: StudyFile, output: Annotated[Path, typer.Argument(help="A .csv or .xlsx file.")], overwrite: Overwrite = False
) -> None:
    """Save every value of a damaged study that is still intact."""
    from mfnb.formats.exports import export_table
    from mfnb.study.rescue import rescue

    saved = rescue(path)
    export_table(saved, output, overwrite)
    show(saved.groupby(["property", "level"], sort=False).size().rename("values").reset_index())
    say(f"Saved {len(saved):,} values in {output}. Create the study again, and record them from there.")


COMMANDS = (accept, packings, columns, rename, remove, changes, undo, rescue)

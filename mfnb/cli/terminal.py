"""What all commands share: common arguments, parsing and printing."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mfnb.errors import InputError
from mfnb.names import listed

if TYPE_CHECKING:
    import pandas as pd

    from mfnb.study.study import Study

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The .mfnb file.")]
PropertyName = Annotated[str | None, typer.Option("--property", "-p", help="Needed if the study has several.")]
IdColumn = Annotated[str | None, typer.Option("--id", help="The table's id column, if it cannot be told.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook, if several list crystals.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output file if it exists.")]
Insist = Annotated[bool, typer.Option("--insist", help="Record values that the checks take for a slip.")]
Ids = Annotated[list[str] | None, typer.Argument(help="Only these crystals.")]


def open_study(path: Path) -> Study:
    """The study at a path."""
    from mfnb.study.study import Study

    return Study.open(path)


def property_name(study: Study, name: str | None, level: str | None = None) -> str:
    """The named property, or the only one that has this level, or the only one that is no term of a sum."""
    from mfnb.views.overview import main_properties

    if name:
        return study.get_property(name).name
    names = [item.name for item in study.properties.values() if level in item.levels] or main_properties(study)
    if len(names) != 1:
        raise InputError(f"Say which property is meant with --property: {listed(names)}.")
    return names[0]


def pairs(items: Iterable[str] | None, form: str) -> dict[str, str]:
    """NAME=VALUE arguments as a mapping."""
    for item in items or ():
        if not re.fullmatch(r"[^=]+=.+", item, re.DOTALL):
            raise InputError(f"'{item}' should have the form {form}.")
    return dict(item.split("=", 1) for item in items or ())


def numbers(items: Iterable[str] | None, form: str) -> dict[str, float]:
    """NAME=NUMBER arguments as a mapping."""
    given = pairs(items, form)
    try:
        return {name: float(text) for name, text in given.items()}
    except ValueError as error:
        raise InputError(f"{form} needs a number with a decimal point ({error}).") from None


def one_or_pairs(items: list[str], form: str) -> str | dict[str, str]:
    """A single value for all levels, or LEVEL=VALUE for each."""
    return items[0] if len(items) == 1 and "=" not in items[0] else pairs(items, form)


def say(text: object, aside: bool = False) -> None:
    """Print without control characters from users' files. An `aside` goes to standard error."""
    typer.echo(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", str(text)), err=aside)


def show(table: pd.DataFrame, most: int | None = None) -> None:
    """Print a table, or its first rows."""
    from mfnb.markup import as_text

    if len(table):
        text = as_text(table, slice(most))
        columns = [[name, *values] for name, values in text.items()]
        widths = [max(map(len, column)) for column in columns]
        is_words = [any(cell[:1].isalpha() for cell in column[1:]) for column in columns]
        for row in zip(*columns, strict=True):
            cells = (
                cell.ljust(w) if left else cell.rjust(w) for cell, w, left in zip(row, widths, is_words, strict=True)
            )
            say("  ".join(cells).rstrip())
        if len(text) < len(table):
            say(f"... and {len(table) - len(text):,} more rows")

"""Commands that say what to compute next."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mfnb.cli.terminal import Overwrite, PropertyName, StudyFile, numbers, open_study, pairs, property_name, say
from mfnb.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from mfnb.planning.goal import Goal
    from mfnb.study.study import Study

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Save the batch here, not to standard output.")]
Submit = Annotated[bool, typer.Option("--submit", help="Mark the batch as pending.")]
Include = Annotated[list[str] | None, typer.Option(help="An id that the batch must hold.")]
Among = Annotated[Path | None, typer.Option(help="A table of the only ids that may be chosen.")]
Top = Annotated[int, typer.Option(help="How many of the best crystals are sought.")]
Weights = Annotated[list[str] | None, typer.Option("--weight", "-w", help="PROPERTY=WEIGHT. Equal by default.")]
Limits = Annotated[list[str] | None, typer.Option("--limit", help="'NAME<=X', 'NAME>=X' or 'NAME within X'.")]
Pareto = Annotated[bool, typer.Option("--pareto", help="Seek the Pareto front.")]
Beat = Annotated[list[str] | None, typer.Option(help="Seek crystals that beat this id, such as a known form.")]
Composition = Annotated[str | None, typer.Option(help="The one to search in, if the study has several.")]
Margin = Annotated[float, typer.Option(help="With --beat: by more than this, in the property's unit.")]
Window = Annotated[float | None, typer.Option(help="Seek every packing this close to the best.")]
Hull = Annotated[bool, typer.Option("--hull", help="Seek the crystals on the convex hull.")]
Energies = Annotated[
    list[str] | None, typer.Option("--energy", help="SPECIES=ENERGY of a pure phase without crystals, such as H2O=-60.")
]
Temperature = Annotated[float | None, typer.Option(help="In K, for a property with curves over temperature.")]
_LIMIT = re.compile(r"(?P<name>.+?)\s*(?P<bound><=|>=|\swithin\s)\s*(?P<number>[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)")
_BOUNDS = {"<=": "at_most", ">=": "at_least", "within": "within"}


def goal(
    top: int,
    weight: list[str] | None,
    limit: list[str] | None,
    pareto: bool,
    beat: list[str] | None,
    composition: str | None,
    margin: float,
    window: float | None,
    hull: bool,
    energy: list[str] | None,
    temperature: float | None,
) -> Goal:
    """The goal that a command's options describe."""
    from mfnb.planning.goal import Goal, Limit

    bounds: dict[str, dict[str, float]] = {}
    for text in limit or ():
        if not (match := _LIMIT.fullmatch(text.strip())):
            raise InputError(f"The limit '{text}' should read like 'density<=0.8' or 'energy within 50'.")
        bounds.setdefault(match["name"], {})[_BOUNDS[match["bound"].strip()]] = float(match["number"])
    return Goal(
        top=top,
        weights=numbers(weight, "PROPERTY=WEIGHT") or None,
        limits={name: Limit(**own) for name, own in bounds.items()},
        pareto=pareto,
        beat=beat or None,
        composition=composition,
        margin=margin,
        window=window,
        hull=hull,
        energies=numbers(energy, "SPECIES=ENERGY"),
        temperature=temperature,
    )


def _among(study: Study, path: Path | None) -> Any:
    from mfnb.study.tables import read_batch

    return read_batch(path, study.landscape)["id"] if path else None


def _deliver(study: Study, batch: pd.DataFrame, output: Path | None, overwrite: bool, submit: bool) -> None:
    from mfnb.formats.exports import csv_text, export_table

    if output:
        export_table(batch, output, overwrite)
    else:
        typer.echo(csv_text(batch), nl=False)
    if submit:
        study.submit(batch)
    say(batch.attrs["summary"], aside=not output)


def design(
    path: StudyFile,
    counts: Annotated[list[str] | None, typer.Argument(help="LEVEL=TOTAL or LEVEL=PERCENT%.")] = None,
    budget: Annotated[float | None, typer.Option(help="CPU hours for this batch.")] = None,
    error: Annotated[float | None, typer.Option(help="The mean error to reach.")] = None,
    window: Annotated[float | None, typer.Option(help="Concentrate on crystals this close to the best.")] = None,
    method: Annotated[str | None, typer.Option(help="variance, maximin or random.")] = None,
    include: Include = None,
    among: Among = None,
    name: PropertyName = None,
    output: Output = None,
    overwrite: Overwrite = False,
    submit: Submit = False,
) -> None:
    """Choose the calculations that teach most about the whole landscape."""
    study, totals = open_study(path), pairs(counts, "LEVEL=TOTAL")
    name = property_name(study, name, next(iter(totals), None))
    options: dict[str, Any] = {
        "budget": budget,
        "error": error,
        "window": window,
        "method": method,
        "include": include or (),
    }
    _deliver(study, study.design(name, totals or None, _among(study, among), **options), output, overwrite, submit)


def suggest(
    path: StudyFile,
    n: Annotated[int, typer.Argument(help="At most this many crystals.")] = 10,
    top: Top = 1,
    weight: Weights = None,
    limit: Limits = None,
    pareto: Pareto = False,
    beat: Beat = None,
    composition: Composition = None,
    margin: Margin = 0.0,
    window: Window = None,
    hull: Hull = False,
    energy: Energies = None,
    temperature: Temperature = None,
    level: Annotated[list[str] | None, typer.Option(help="Use only these levels under the top one.")] = None,
    method: Annotated[str | None, typer.Option(help="chance, thompson, greedy or random.")] = None,
    include: Include = None,
    among: Among = None,
    output: Output = None,
    overwrite: Overwrite = False,
    submit: Submit = False,
) -> None:
    """Choose the next calculations in a search for the best crystals."""
    study = open_study(path)
    sought = goal(top, weight, limit, pareto, beat, composition, margin, window, hull, energy, temperature)
    batch = study.suggest(n, sought, _among(study, among), include=include or (), levels=level, method=method)
    _deliver(study, batch, output, overwrite, submit)


COMMANDS = (design, suggest)

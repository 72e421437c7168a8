"""Commands that show and export what a study believes."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from mfnb.cli import planning
from mfnb.cli.terminal import Ids, Overwrite, PropertyName, StudyFile, open_study, property_name, say, show

Rows = Annotated[int, typer.Option(help="How many rows to print.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Save every row as .csv, .tsv or .xlsx.")]


def rank(
    path: StudyFile,
    top: planning.Top = 5,
    level: Annotated[str | None, typer.Option(help="By default, the highest that has values.")] = None,
    name: PropertyName = None,
    rows: Rows = 15,
    members: Annotated[bool, typer.Option("--members", help="Print every crystal of a packing, not one.")] = False,
    output: Output = None,
    overwrite: Overwrite = False,
) -> None:
    """Rank the crystals, with intervals, probabilities and how far to trust them."""
    from mfnb.formats.exports import export_table
    from mfnb.views import overview

    study = open_study(path)
    prediction = study.predict(property_name(study, name, level), level)
    ranking = prediction.ranking(top)
    if output:
        export_table(overview.ranking_table(study, prediction, ranking), output, overwrite)
    table = overview.ranking_table(study, prediction, ranking, expand=members).sort_values("rank", kind="stable")
    say(prediction.label)
    show(table.drop(columns=["quantity", "space_group", "formula"], errors="ignore"), rows)
    say(f"{overview.ranking_sentence(study, prediction, ranking)}\n{prediction.summary()}")


def outlook(
    path: StudyFile,
    top: planning.Top = 1,
    weight: planning.Weights = None,
    limit: planning.Limits = None,
    pareto: planning.Pareto = False,
    beat: planning.Beat = None,
    composition: planning.Composition = None,
    rows: Rows = 15,
    output: Output = None,
    overwrite: Overwrite = False,
) -> None:
    """Show where a search stands: the leaders, their chances, what more work should find, and whether to stop."""
    from mfnb.formats.exports import export_table
    from mfnb.views.overview import gains_table, outlook_table

    study = open_study(path)
    now = study.outlook(planning.goal(top, weight, limit, pareto, beat, composition))
    if output:
        export_table(outlook_table(study, now), output, overwrite)
    show(outlook_table(study, now), rows)
    say(now)
    if not now.settled() and len(now.curve) > 1:
        show(gains_table(now), rows)


def export(
    path: StudyFile,
    output: Annotated[Path, typer.Argument(help=".cif or .extxyz for crystals; .json or .json.gz for chemiscope.")],
    ids: Ids = None,
    top: Annotated[int | None, typer.Option(help="Only this many of the best crystals.")] = None,
    name: PropertyName = None,
    overwrite: Overwrite = False,
) -> None:
    """Save crystals, or a chemiscope file of them with every number that the study has."""
    from mfnb.errors import require_count
    from mfnb.formats.exports import export_chemiscope, export_crystals
    from mfnb.views.overview import map_columns

    study = open_study(path)
    chosen = study.landscape.ids[study.landscape.rows(ids, study.known_forms)] if ids else study.landscape.ids
    if top is not None:
        ranks = study.predict(property_name(study, name)).ranking(draws=1).table["rank"].dropna()
        ranks = ranks[ranks.index.isin(chosen) & (study.packings()[ranks.index] == ranks.index)]
        chosen = ranks.sort_values(kind="stable").index[: require_count(top, "--top")]
    if ".json" in output.suffixes:
        export_chemiscope(study.latest_landscape(), map_columns(study).loc[chosen], output, overwrite)
    else:
        export_crystals(study.latest_landscape(), chosen, output, overwrite)
    say(f"Wrote {len(chosen):,} crystals to {output}.")


def report(
    path: StudyFile,
    output: Annotated[Path, typer.Argument(help="An .html file.")],
    top: planning.Top = 5,
    figures: Annotated[Path | None, typer.Option(help="Also save each figure here as SVG and PDF.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one self-contained HTML file with figures, rankings and methods."""
    from mfnb.report import write_report

    say(f"Wrote {write_report(open_study(path), output, top, figures=figures, overwrite=overwrite)}.")


COMMANDS = (rank, outlook, export, report)

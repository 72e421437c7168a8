"""Commands for a first look."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from mfnb.cli.terminal import say, show


def lab(
    study: Annotated[Path | None, typer.Argument(help="A .mfnb file to open.")] = None,
    folder: Annotated[
        Path | None, typer.Option(help="Where to work. By default, the study's folder or this one.")
    ] = None,
    example: Annotated[
        str | None, typer.Option(help="Open a study of this example, made in the folder if need be.")
    ] = None,
    jupyter: Annotated[
        list[str] | None, typer.Option(help="Passed to JupyterLab, such as --jupyter=--port=9000.")
    ] = None,
) -> None:
    """Open the workbench in JupyterLab, and copy the tutorials into the folder."""
    from mfnb.launch import launch

    launch(study, folder, example, jupyter or [])


def demo(seed: int = 0) -> None:
    """Rank the bundled oxalic acid crystals from a few PBE values, and check against all of them."""
    from mfnb.evaluators.running import run
    from mfnb.examples import example_study
    from mfnb.views import overview

    study, top = example_study("oxalic-acid", seed=seed), 5
    table = study.landscape.table
    say(f"{len(table)} oxalic acid crystals have force-field energies. Results and forces are looked up as asked for.")
    for step in (lambda: study.design("energy", {"pbe": 20}), lambda: study.suggest(10, top, levels=["pbe"])):
        run(study, batch := step(), "column:pbe")
        say(batch.attrs["summary"])
    prediction = study.predict("energy")
    ranking = prediction.ranking(top)
    ranked = overview.ranking_table(study, prediction, ranking)[
        ["rank", "mean", "sd", "p_top", "computed", "known_form"]
    ]
    ranked = ranked.rename(columns=overview.ranking_headers(prediction, top))
    say("")
    show(ranked.assign(**{"true pbe": table["pbe"], "ff rank": table["ff"].rank(method="min")}).head(10))
    score, error = prediction.score(table["pbe"]), table["ff"] - table["pbe"]
    say(f"\n{overview.ranking_sentence(study, prediction, ranking)}\n{prediction.summary()}")
    say(
        f"Against the known PBE values of the other crystals, the mean error is {score['mae']:.2f} kJ/mol, and "
        f"{score['coverage']:.0%} lie in their 95% intervals. "
        f"The force field's is {(error - error.mean()).abs().mean():.2f} kJ/mol."
    )
    say(overview.cost_sentence(study))


COMMANDS = (lab, demo)

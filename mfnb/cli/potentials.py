"""The command that runs a potential on everything."""

from __future__ import annotations

from typing import Annotated

import typer

from mfnb.cli import computing
from mfnb.cli.terminal import PropertyName, StudyFile, numbers, open_study, property_name


def run_all(
    path: StudyFile,
    evaluator: Annotated[str, typer.Option("--with", help="sevennet, xtb, module:name or file.py:name.")],
    level: Annotated[str | None, typer.Option(help="By default, the evaluator's name. It is added if need be.")] = None,
    relax: Annotated[bool | None, typer.Option("--relax/--single-point", help="Whether to relax each crystal.")] = None,
    cost: Annotated[float | None, typer.Option(help="A new level's CPU hours per crystal; by default timed.")] = None,
    charge: Annotated[list[str] | None, typer.Option(help="SPECIES=CHARGE, if its bonds do not tell.")] = None,
    name: PropertyName = None,
    workers: computing.Workers = None,
    timeout: computing.Timeout = None,
    scheduler: computing.Scheduler = None,
) -> None:
    """Run a potential on one crystal of each packing, and on the lone molecules. Run it again to resume."""
    from mfnb.evaluators import everything

    study = open_study(path)
    with computing.executor_at(scheduler) as executor:
        result = everything.run_all(
            study,
            property_name(study, name, level or evaluator),
            evaluator,
            level,
            relaxes=relax,
            cost=cost,
            charges=numbers(charge, "SPECIES=CHARGE"),
            executor=executor,
            workers=workers,
            timeout=timeout,
        )
    computing.tell(result)


COMMANDS = (run_all,)

"""Commands that get calculations done, through job folders or directly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mfnb.cli import planning
from mfnb.cli.terminal import Ids, Sheet, StudyFile, one_or_pairs, open_study, pairs, say, show
from mfnb.errors import InputError
from mfnb.names import find_name

if TYPE_CHECKING:
    import pandas as pd

    from mfnb.study.study import Study

Batch = Annotated[str, typer.Argument(help="A table from design or suggest, or 'failed' to retry the failed jobs.")]
Evaluators = Annotated[
    list[str],
    typer.Option("--with", help="[LEVEL=]methane, sevennet, xtb-relax, column:NAME, module:name or file.py:name."),
]
Workers = Annotated[int | None, typer.Option(help="Jobs at a time; by default one per core.")]
Timeout = Annotated[float | None, typer.Option(help="Seconds after which a job fails.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")]


def _batch(study: Study, given: str, sheet: str | None) -> pd.DataFrame:
    from mfnb.study.tables import read_batch

    return study.jobs("failed") if given == "failed" else read_batch(given, study.landscape, sheet)


@contextmanager
def executor_at(scheduler: str | None) -> Iterator[Any]:
    """A block that gives a client of a Dask `scheduler`, or None for this machine."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Run: pip install 'dask[distributed]'") from None
    with Client(scheduler) as client:
        yield client


def template(
    code: str, starter: Annotated[str, typer.Argument(help="Such as pbe-d3 or pbe-d3-relax.")], folder: Path
) -> None:
    """Copy a starter template to edit. CODE is vasp, crystal, aims, castep, qe, cp2k, dftb or raspa."""
    from mfnb.formats.codes import copy_starter

    say(f"Wrote {copy_starter(code, starter, folder)}.")


def jobs(
    path: StudyFile,
    batch: Batch,
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    code: Annotated[list[str], typer.Option(help="[LEVEL=]vasp, crystal, aims, castep, qe, cp2k, dftb or raspa.")],
    template: Annotated[list[str], typer.Option(help="[LEVEL=] a starter's name, or your own file or folder.")],
    level: Annotated[str | None, typer.Option(help="Write only this level's rows, such as the relaxations.")] = None,
    command: Annotated[
        str | None, typer.Option(help="Replaces the call of the program, such as 'srun vasp_std'.")
    ] = None,
    slurm: Annotated[list[str] | None, typer.Option(help="For sbatch, such as time=4:00:00 or '-N 2'.")] = None,
    setup: Annotated[str, typer.Option(help="Shell text to run first, such as 'module load vasp'.")] = "",
    gas_phase: Annotated[bool, typer.Option(help="Add a gas-phase job for each species without a reference.")] = True,
    charge: Annotated[
        list[str] | None, typer.Option("--charge", "--charges", help="SPECIES=CHARGE, such as SO4=-2.")
    ] = None,
    sheet: Sheet = None,
) -> None:
    """Write a batch as job folders with a SLURM array script, and mark it as pending."""
    from mfnb.evaluators.job_folders import write_jobs

    study = open_study(path)
    rows = _batch(study, batch, sheet)
    if level is not None:
        rows = rows[rows["level"] == find_name(level, list(rows["level"].unique()), "level of the batch")]
    write_jobs(
        study,
        rows,
        folder,
        code=one_or_pairs(code, "LEVEL=CODE"),
        template=one_or_pairs(template, "LEVEL=TEMPLATE"),
        command=command,
        slurm=slurm,
        setup=setup,
        gas_phase=gas_phase,
        charges={name: _charge(name, text) for name, text in pairs(charge, "SPECIES=CHARGE").items()},
    )
    say(f"Wrote {len(rows):,} jobs to {folder}. In there, run: sbatch submit.sh")


def _charge(species: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"The charge of {species} is '{text}'. Give a whole number, such as -2.") from None


def collect(
    path: StudyFile, folder: Annotated[Path | None, typer.Argument(help="By default, every batch with news.")] = None
) -> None:
    """Read finished job folders. Only converged values of the right structure and settings are recorded."""
    from mfnb.evaluators import collecting

    found = collecting.collect(open_study(path), folder)
    show(found.loc[(found["status"] != "converged") | (found["reason"] != ""), ["id", "level", "status", "reason"]], 50)
    say(collecting.tally(found))


def drop(path: StudyFile, ids: Ids = None) -> None:
    """Give up on the failed jobs, or on all open jobs of some crystals. Plans then leave them out."""
    study = open_study(path)
    study.drop(rows := _open_jobs(study, ids, "failed"))
    say(f"Dropped {len(rows):,} jobs.")


def release(
    path: StudyFile, ids: Ids = None, state: Annotated[str, typer.Option(help="pending, failed or dropped.")] = "failed"
) -> None:
    """Forget the jobs in one state, or all open jobs of some crystals. Plans may then choose them again."""
    study = open_study(path)
    study.release(rows := _open_jobs(study, ids, state))
    say(f"Released {len(rows):,} jobs." if len(rows) or ids else f"No job is {state}. Choose others with --state.")


def _open_jobs(study: Study, ids: list[str] | None, state: str) -> pd.DataFrame:
    if not ids:
        return study.jobs(state)
    study.landscape.rows(ids)
    return study.jobs().loc[lambda jobs: jobs["id"].isin(ids)]


def run(
    path: StudyFile,
    batch: Batch,
    evaluator: Evaluators,
    workers: Workers = None,
    timeout: Timeout = None,
    scheduler: Scheduler = None,
    sheet: Sheet = None,
) -> None:
    """Compute a batch here or on a Dask cluster, storing each result as it arrives."""
    from mfnb.evaluators import running

    study, evaluators = open_study(path), one_or_pairs(evaluator, "LEVEL=EVALUATOR")
    with executor_at(scheduler) as executor:
        rows = _batch(study, batch, sheet)
        tell(running.run_batch(study, rows, evaluators, executor=executor, workers=workers, timeout=timeout))


def search(
    path: StudyFile,
    evaluator: Evaluators,
    budget: Annotated[float, typer.Option(help="CPU hours to spend at most.")],
    top: planning.Top = 1,
    weight: planning.Weights = None,
    limit: planning.Limits = None,
    pareto: planning.Pareto = False,
    beat: planning.Beat = None,
    composition: planning.Composition = None,
    margin: planning.Margin = 0.0,
    window: planning.Window = None,
    hull: planning.Hull = False,
    energy: planning.Energies = None,
    temperature: planning.Temperature = None,
    confidence: Annotated[float, typer.Option(help="Stop once the goal is met with this probability.")] = 0.95,
    patience: Annotated[
        float | None, typer.Option(help="Stop once one more find would take more than this many calculations.")
    ] = None,
    batch: Annotated[int | None, typer.Option(help="Refit after this many crystals, not as workers come free.")] = None,
    workers: Workers = None,
    timeout: Timeout = None,
    scheduler: Scheduler = None,
) -> None:
    """Suggest, compute and refit until the goal is met, more work brings too little, or the budget is spent."""
    from mfnb.evaluators.searching import search

    study = open_study(path)
    evaluators = one_or_pairs(evaluator, "LEVEL=EVALUATOR")
    with executor_at(scheduler) as executor:
        result = search(
            study,
            evaluators,
            budget,
            goal=planning.goal(
                top, weight, limit, pareto, beat, composition, margin, window, hull, energy, temperature
            ),
            batch=batch,
            confidence=confidence,
            patience=patience,
            executor=executor,
            workers=workers,
            timeout=timeout,
        )
    tell(result)


def tell(result: Any) -> None:
    """Print how a run went. The exit code is 1 if none of its jobs gave a value."""
    troubled = result.jobs[result.jobs["status"].isin(["failed", "flagged"])]
    show(troubled[["id", "level", "status", "reason"]], 20)
    say(result)
    if len(result.jobs) and not result.jobs["status"].isin(["done", "flagged"]).any():
        raise typer.Exit(1)


COMMANDS = (template, jobs, collect, drop, release, run, search)

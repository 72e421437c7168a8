"""Compute one batch with evaluators, and store each result as it arrives."""

from __future__ import annotations

import warnings
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from mfnb.core.progress import report
from mfnb.evaluators.assignment import LevelKey, assign
from mfnb.evaluators.references import add_missing_references
from mfnb.evaluators.runner import SearchResult, running
from mfnb.study.study import Study


class StoppedEarlyWarning(UserWarning):
    """A run ended before its last job, for a reason that is no fault of the crystals."""


def run(
    study: Study,
    batch: pd.DataFrame,
    evaluators: Any,
    *,
    executor: Executor | None = None,
    workers: int | None = None,
    timeout: float | None = None,
) -> pd.DataFrame:
    """Compute the rows of a batch that lack a value.

    A job that raises, crashes or runs out of time is marked as failed, and the others go on. If every job fails, or
    the run is interrupted, it stops early with a warning and no crystal is marked. An ASE calculator also
    computes the gas-phase references that its level lacks.

    Args:
        study: Where the results go.
        batch: From `design`, `suggest` or `batch`.
        evaluators: One evaluator, or a mapping to them from levels, properties or (property, level) pairs.
        executor: Any `concurrent.futures.Executor` or Dask client; by default, processes on this machine.
        workers: Jobs at a time; by default one per core, or as many as the executor takes.
        timeout: Seconds after which a job fails.

    Returns:
        One row per job: id, property, level, status, value, error, cost, reason.
    """
    result = run_batch(study, batch, evaluators, executor=executor, workers=workers, timeout=timeout)
    if result.ending:
        warnings.warn(result.ending, StoppedEarlyWarning, stacklevel=2)
    return result.jobs


def run_batch(
    study: Study, batch: pd.DataFrame, evaluators: Any, with_references: bool = True, **options: Any
) -> SearchResult:
    """`run` for a `study`, a `batch`, `evaluators` and its other `options`, with the cost and the reason for any early
    end. Missing gas-phase references are computed first, unless not `with_references`."""
    keys = study.job_keys(batch)
    levels = dict.fromkeys(LevelKey(key.property, key.level) for key in keys)
    computed = {level: set(study.values(*level).index) for level in levels}
    keys = [key for key in keys if key.id not in computed[LevelKey(key.property, key.level)]]
    assigned = assign(study, evaluators, levels)
    if with_references:
        add_missing_references(study, assigned, options.get("executor"), options.get("timeout"))
    with running(study, assigned, **options) as runner:
        runner.add(keys)
        while runner.is_busy:
            report("Computing", len(runner.records), len(keys))
            runner.step()
        report("Computing", len(keys), len(keys))
    return runner.result()

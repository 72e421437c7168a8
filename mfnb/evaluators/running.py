"""Run evaluators on a batch, or through a whole search, and store each result as it arrives."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import pandas as pd
import psutil

from mfnb.core.progress import part_of, report, with_bars
from mfnb.core.threads import thread_count
from mfnb.errors import InputError, require_count, require_positive
from mfnb.evaluators import worker
from mfnb.evaluators.functions import CalculatorEnergy, Lookup, as_evaluator, job_name
from mfnb.evaluators.worker import Outcome
from mfnb.names import amount, chance_text, listed
from mfnb.study.search import needs_seeds
from mfnb.study.study import Study
from mfnb.units import stated_unit

Key = tuple[str, str, str]  # property, level, id
OUTCOME_COLUMNS = ["id", "property", "level", "status", "value", "error", "cost", "reason"]
RUNNING = "running as process "  # then "PID on HOST"; such a job is stale once that process is gone
_HOPELESS_START = 8  # this many failures at a level, and no success, end a search


@dataclass(frozen=True)
class SearchResult:
    """The `jobs` run (id, property, level, status, value, error, cost, reason), the cost `spent`, and why it ended."""

    jobs: pd.DataFrame
    spent: float
    ending: str

    def __str__(self) -> str:
        failed = int((self.jobs["status"] == "failed").sum())
        counts = f"{len(self.jobs) - failed:,} calculations finished and {failed:,} failed"
        return f"{counts}, for {amount(self.spent)} CPU hours. {self.ending}".strip()


class _Runner:
    """Hands jobs to an executor and books their outcomes."""

    def __init__(
        self, study: Study, evaluators: Any, executor: Executor | None, workers: int, timeout: float | None
    ) -> None:
        self.study, self.given, self.timeout = study, evaluators, timeout and require_positive(timeout, "timeout")
        self.executor = executor or ThreadPoolExecutor(workers)
        self.helpers: list[worker.Helper] | None = None if executor else []
        self.threads = None if executor else max(thread_count() // workers, 1)
        self.evaluators: dict[tuple[str, str], Any] = {}
        self.running: dict[Future[Outcome], Key] = {}
        self.rows: list[tuple[Any, ...]] = []
        self.spent = 0.0  # the declared cost of each job started, or the measured one where that was more

    def evaluator(self, name: str, level: str) -> Any:
        if (name, level) not in self.evaluators:
            given = self.given
            if isinstance(given, Mapping):
                keys = [key for key in ((name, level), f"{name}/{level}", level, name) if key in given]
                if not keys:
                    raise InputError(f"There is no evaluator for level '{level}' of '{name}'. Add one under '{level}'.")
                given = given[keys[0]]
            evaluator = as_evaluator(given, self.study.landscape)
            if not isinstance(evaluator, Lookup):
                self.study.landscape.require_structures()
            if isinstance(evaluator, CalculatorEnergy) and not stated_unit(self.study.get_property(name).unit):
                raise InputError(f"A calculator gives energies, so '{name}' needs a unit such as kJ/mol. Give it one.")
            self.evaluators[name, level] = evaluator
        return self.evaluators[name, level]

    def check_distinct(self, kinds: set[tuple[str, str]]) -> None:
        """One evaluator for several levels would record the same number under each."""
        for kind in kinds:
            self.evaluator(*kind)
        named = isinstance(self.given, Mapping)
        unnamed = [
            name
            for name, level in kinds
            if not named or not {(name, level), f"{name}/{level}", level} & self.given.keys()
        ]
        if len(unnamed) > (len(set(unnamed)) if named else 1):
            raise InputError("Several levels would share one evaluator. Give a mapping from each level to its own.")

    def start(self, keys: list[Key]) -> None:
        self.study.submit(_batch(keys), f"{RUNNING}{os.getpid()} on {socket.gethostname()}")
        properties = self.study.properties
        for name, level, id in keys:
            evaluator = self.evaluator(name, level)
            if isinstance(evaluator, Lookup):
                future: Future[Outcome] = Future()
                future.set_result(worker.attempt(partial(evaluator.measure, id))._replace(hours=0.0))
            else:
                atoms = self.study.landscape[id]
                atoms.info["job"] = job_name(self.study.landscape.rows([id])[0], id, name, level)
                future = self.executor.submit(
                    worker.guarded, _pickled(evaluator, atoms), self.timeout, self.threads, self.helpers
                )
            self.running[future] = name, level, id
            self.spent += properties[name].levels[level]

    def book_finished(self) -> None:
        """Wait a moment for jobs, and store those that have ended."""
        done, _ = wait(self.running, 0.25, FIRST_COMPLETED)
        for future in [future for future in self.running if future in done]:
            try:
                outcome = future.result()
            except BrokenExecutor:
                raise
            except Exception as error:  # the executor gave up on this job
                outcome = Outcome(failure=f"{type(error).__name__}: {error}")
            self._book(self.running[future], outcome)
            del self.running[future]

    def _book(self, key: Key, outcome: Outcome) -> None:
        name, level, id = key
        evaluator = self.evaluator(name, level)
        if outcome.failure:
            self.study.fail(_batch([key]), outcome.failure)
        else:
            self.study.record(
                name,
                level,
                {id: outcome.value},
                errors={id: outcome.error},
                costs={id: outcome.hours} if outcome.hours else None,
                source=getattr(evaluator, "__name__", type(evaluator).__name__),
                unit=getattr(evaluator, "unit", None) if stated_unit(self.study.get_property(name).unit) else None,
            )
        declared = self.study.get_property(name).levels[level]
        self.spent += max(outcome.hours - declared, 0)
        status = "failed" if outcome.failure else "done"
        self.rows.append((id, name, level, status, *outcome._replace(hours=outcome.hours or declared)))

    def close(self) -> None:
        """Keep what has finished, stop the rest, and let plans choose it again."""
        unfinished = {future: key for future, key in self.running.items() if future.cancel() or not future.done()}
        finished = {future: key for future, key in self.running.items() if future not in unfinished}
        if self.helpers is not None:
            self.executor.shutdown(wait=False, cancel_futures=True)
            for helper in self.helpers:
                worker.kill_tree(helper.process.pid)
        for future, key in finished.items():
            if future.exception() is None:
                self._book(key, future.result())
        release_stale(self.study, own=True)

    def table(self) -> pd.DataFrame:
        """The jobs so far, with values and errors as the study now has them: converted, and less any reference."""
        jobs = pd.DataFrame(self.rows, columns=OUTCOME_COLUMNS)
        for kind, own in jobs[jobs["status"] == "done"].groupby(["property", "level"]):
            stored = self.study.values(*kind).reindex(own["id"])
            jobs.loc[own.index, ["value", "error"]] = stored[["value", "error"]].to_numpy()
        return jobs


def _batch(keys: list[Key]) -> pd.DataFrame:
    return pd.DataFrame(keys, columns=["property", "level", "id"])


def _pickled(evaluator: Any, atoms: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(partial(evaluator, atoms)))
    except Exception as error:
        raise InputError(
            f"The evaluator cannot be sent to another process ({error}). Make what it holds inside it, "
            "or give CalculatorEnergy a function that makes the calculator."
        ) from None


def release_stale(study: Study, own: bool = False) -> None:
    """Release the jobs that a killed run on this machine left pending and, with `own`, those of this process."""
    jobs = study.jobs("pending")

    def is_stale(folder: str) -> bool:
        pid, _, host = folder.removeprefix(RUNNING).partition(" on ")
        here = folder.startswith(RUNNING) and host == socket.gethostname()
        return here and (own if int(pid) == os.getpid() else not psutil.pid_exists(int(pid)))

    study.release(jobs[[is_stale(folder) for folder in jobs["folder"]]] if len(jobs) else jobs)


@contextmanager
def _running(
    study: Study, evaluators: Any, executor: Any, workers: int | None, timeout: float | None
) -> Iterator[_Runner]:
    release_stale(study)
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    runner = _Runner(study, evaluators, executor, require_count(workers or thread_count(), "workers"), timeout)
    try:
        with with_bars():
            yield runner
    finally:
        runner.close()


def run(
    study: Study,
    batch: pd.DataFrame,
    evaluators: Any,
    *,
    executor: Executor | None = None,
    workers: int | None = None,
    timeout: float | None = None,
) -> pd.DataFrame:
    """Compute the rows of a batch that lack a value. Returns one row per job, as in `SearchResult.jobs`.

    `evaluators` is one evaluator, or a mapping to them from levels, properties or (property, level) pairs; see
    `as_evaluator`. Jobs run in `workers` local processes, or on any `executor` or Dask client. A job that raises,
    crashes or runs for more than `timeout` seconds is marked as failed, and the others go on.
    """
    keys = study.job_keys(batch)
    done = {kind: set(study.arrays(*kind)[0]) for kind in {key[:2] for key in keys}}
    keys = [key for key in keys if key[2] not in done[key[:2]]]
    with _running(study, evaluators, executor, workers, timeout) as runner:
        runner.check_distinct(set(done))
        runner.start(keys)
        while runner.running:
            report("Computing", len(runner.rows), len(keys))
            runner.book_finished()
        report("Computing", len(keys), len(keys))
    return runner.table()


def search(
    study: Study,
    evaluators: Any,
    budget: float,
    *,
    batch: int | None = None,
    seeds: int = 10,
    confidence: float | None = 0.95,
    executor: Executor | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    **goal: Any,
) -> SearchResult:
    """Suggest, compute and refit until `budget` more is spent or the goal is met with this `confidence`.

    `goal` takes the arguments of `Study.suggest`. After the `seeds`, new work is handed out as each of the `workers`
    comes free or, with `batch`, that many crystals at a time. A job counts with its declared cost, or with its
    measured one if that is more. The other arguments are those of `run`.
    """
    budget, slots = require_positive(budget, "budget"), require_count(batch or workers or thread_count(), "batch")
    models = study.models_in_play(goal.get("weights"), goal.get("limits"))
    ending, costs = "", {name: model.property.levels for name, model in models.items()}
    with _running(study, evaluators, executor, workers, timeout) as runner:
        runner.check_distinct(
            {
                (name, level)
                for name, model in models.items()
                for level in model.open_levels
                if level == model.property.top or level in (goal.get("levels") or model.open_levels)
            }
        )
        wanted = max(seeds, slots) if any(map(needs_seeds, models.values())) else slots
        while True:
            progress = min(int(100 * runner.spent / budget), 99)
            report("Searching", progress, 100)
            if wanted and not ending:
                with part_of("Searching", progress, 100, counted=False):
                    suggested = study.suggest(wanted, **goal)
                facts = suggested.attrs
                if is_sure := confidence is not None and facts.get("confidence", -1) >= confidence:
                    needed: dict[str, Any] = {"include": [*facts["lacking"], *goal.get("include", ())]}
                    suggested = study.suggest(0, **goal | needed)
                if keys := _affordable(study.job_keys(suggested), costs, budget - runner.spent):
                    runner.start(keys)
                elif not runner.running or (is_sure and not facts["lacking"]):
                    ending = "The budget is spent." if len(suggested) else _conclusion(facts if is_sure else {})
            if not runner.running:
                break
            booked = len(runner.rows)
            runner.book_finished()
            ending = ending or _hopeless(pd.DataFrame(runner.rows, columns=OUTCOME_COLUMNS))
            busy = len({key[2] for key in runner.running.values()})
            wanted = 0 if len(runner.rows) == booked or (batch and busy) else max(slots - busy, 0)
        report("Searching", 100, 100)
    return SearchResult(runner.table(), runner.spent, ending)


def _conclusion(facts: Mapping[Any, Any]) -> str:
    """Why a search ends with budget to spare. `facts` are a batch's, if its confidence is reached."""
    if not facts:
        return "There is nothing left to compute."
    met = f"The goal is met with a probability of {chance_text(facts['confidence'], True)}"
    return f"{met}, but {listed(facts['lacking'])} failed or is pending elsewhere." if facts["lacking"] else f"{met}."


def _affordable(keys: list[Key], costs: dict[str, Mapping[str, float]], left: float) -> list[Key]:
    """The jobs of those crystals, in order, whose jobs all fit into what is left."""
    by_crystal: dict[str, list[Key]] = {}
    for key in keys:
        by_crystal.setdefault(key[2], []).append(key)
    kept: list[Key] = []
    for own in by_crystal.values():
        if (cost := sum(costs[name][level] for name, level, _ in own)) <= left + 1e-9:
            kept, left = kept + own, left - cost
    return kept


def _hopeless(jobs: pd.DataFrame) -> str:
    for (_, level), own in jobs.groupby(["property", "level"]):
        if len(own) >= _HOPELESS_START and (own["status"] == "failed").all():
            return f"Every {level} job failed, the last with: {own['reason'].iloc[-1]}"
    return ""

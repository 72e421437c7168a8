"""Hand jobs to an executor, and book what comes back. Only a failure of the crystal is held against it."""

from __future__ import annotations

import math
import pickle
import signal
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cloudpickle
import pandas as pd

from mfnb.core.progress import with_bars
from mfnb.core.threads import thread_count
from mfnb.errors import InputError, require_count, require_positive
from mfnb.evaluators import worker
from mfnb.evaluators.assignment import LevelKey
from mfnb.evaluators.functions import Lookup, job_name
from mfnb.evaluators.local_pool import LocalPool
from mfnb.evaluators.worker import Blame, Failure, Task
from mfnb.names import amount
from mfnb.result import Result
from mfnb.study.jobs import JobKey
from mfnb.study.results import Doubt
from mfnb.study.study import Study

DONE, FLAGGED, FAILED, NOT_RUN = "done", "flagged", "failed", "not run"
_HOPELESS_STREAK = 8  # this many failures in a row at a level are no fault of the crystals
_HOPELESS_IF_MISTYPED = 3  # fewer do, if they look like programming errors or if their values are flagged
_MOST_IN_FLIGHT = 2000  # jobs on an executor of unknown size; each holds a structure in memory
_WAIT = 0.25  # seconds between looks at the jobs, and so between chances to cancel
_ROUNDING = 1e-9  # CPU hours by which costs that add up to the budget may exceed it


class JobRecord(NamedTuple):
    """One row of `SearchResult.jobs`."""

    id: str
    property: str
    level: str
    status: str
    value: float = math.nan
    error: float = 0.0
    cost: float = 0.0
    reason: str = ""


@dataclass(frozen=True)
class SearchResult:
    """The `jobs` run (id, property, level, status, value, error, cost, reason), the cost `spent`, and why it ended.

    A status is "done", "flagged", "failed" or "not run".
    """

    jobs: pd.DataFrame
    spent: float
    ending: str

    def __str__(self) -> str:
        counts = self.jobs["status"].value_counts()
        finished = counts.get(DONE, 0) + counts.get(FLAGGED, 0)
        failed = counts.get(FAILED, 0)
        sentences = [f"{finished:,} calculations finished and {failed:,} failed, for {amount(self.spent)} CPU hours."]
        if FLAGGED in counts:
            sentences.append(f"{counts[FLAGGED]:,} are flagged, and wait for you to accept or withdraw them.")
        return " ".join([*sentences, self.ending]).strip()


@dataclass
class _LevelRun:
    """One level's evaluator, and how it has done so far."""

    evaluator: Any
    source: str
    declared_cost: float
    dearest_cost: float  # what the budget sets aside for each job
    is_proven: bool  # whether it has ever given a value at this level
    pickled: bytes = b""
    streak: dict[JobKey, Failure] = field(default_factory=dict)  # the failures since its last value
    flagged_in_a_row: int = 0


class Runner:
    """Make one with `running`. Jobs wait in a queue, so that a budget or a hopeless start can still stop them."""

    def __init__(
        self,
        study: Study,
        evaluators: dict[LevelKey, Any],
        executor: Any,
        workers: int | None,
        timeout: float | None,
        budget: float,
        owner: str,
    ) -> None:
        self.study = study
        self.budget = budget
        self.spent = 0.0  # of the jobs that have ended: the declared cost, or the measured one where that is more
        self.stopped_by = ""  # why no more jobs are started
        self.records: list[JobRecord] = []
        self._owner = owner
        self._timeout = timeout and require_positive(timeout, "timeout")
        self._levels = {level: self._level_run(level, evaluator) for level, evaluator in evaluators.items()}
        self._waiting: deque[JobKey] = deque()
        self._after_relaxation: dict[JobKey, list[JobKey]] = defaultdict(list)
        self._running: dict[Future[Result | Failure], JobKey] = {}
        local_workers = require_count(workers or thread_count(), "workers")
        if hasattr(executor, "get_executor"):  # a Dask client
            executor = executor.get_executor(pure=False)
        self._executor = executor or LocalPool(local_workers)
        self._helpers: list[worker.Helper] | None = None if executor else []
        self._threads = None if executor else max(thread_count() // local_workers, 1)
        self._slots = local_workers if workers or not executor else _MOST_IN_FLIGHT

    def _level_run(self, level: LevelKey, evaluator: Any) -> _LevelRun:
        source = getattr(evaluator, "__name__", type(evaluator).__name__)
        earlier = self.study.values(*level)
        own = earlier[earlier["source"] == source]
        declared = self.study.get_property(level.property).levels[level.level].cost
        dearest = max(declared, own["cost"].fillna(0).to_numpy().max(initial=0))
        return _LevelRun(evaluator, source, declared, dearest, is_proven=len(own) > 0)

    def _level(self, key: JobKey) -> _LevelRun:
        return self._levels[LevelKey(key.property, key.level)]

    @property
    def is_busy(self) -> bool:
        """Whether any job runs or waits to."""
        return bool(self._running or self._waiting)

    @property
    def busy_crystals(self) -> int:
        """How many crystals have a job that runs or waits to."""
        return len({key.id for key in (*self._running.values(), *self._waiting)})

    @property
    def left(self) -> float:
        """The budget that is neither spent nor set aside."""
        return self.budget + _ROUNDING - self.spent - self.expected_cost([*self._running.values(), *self._waiting])

    def expected_cost(self, keys: Iterable[JobKey]) -> float:
        """What the budget sets aside for these jobs: for each, the most that one of its level has cost so far."""
        return sum(self._level(key).dearest_cost for key in keys)

    def add(self, keys: list[JobKey]) -> None:
        """Mark jobs as pending, and queue them. One on a relaxed geometry waits for its relaxation."""
        properties = self.study.properties
        relaxed: dict[LevelKey, set[str]] = {}
        queued = set(keys)
        ready = []
        for key in keys:
            relaxation = properties[key.property].relaxation_for(key.level)
            needed = JobKey(key.property, relaxation or "", key.id)
            if needed in queued:
                self._after_relaxation[needed].append(key)
                continue
            ready.append(key)
            if relaxation and not isinstance(self._level(key).evaluator, Lookup):
                level = LevelKey(key.property, relaxation)
                if level not in relaxed:
                    relaxed[level] = self.study.ids_with_geometry(*level)
                if key.id not in relaxed[level]:
                    raise InputError(
                        f"Level {key.level} is computed on the {relaxation} geometry, which '{key.id}' does not have. "
                        f"Add its {relaxation} job to the batch, or record that structure."
                    )
        self.study.submit(_batch(keys), owner=self._owner)
        self._waiting.extend(ready)

    def step(self) -> None:
        """Start the jobs that there is room for, wait a moment, and book those that have ended."""
        self._start_waiting()
        ended, _ = wait(self._running, _WAIT, FIRST_COMPLETED)
        self._book([future for future in self._running if future in ended or future.cancelled()])

    def _start_waiting(self) -> None:
        in_flight = sum(not future.done() for future in self._running)
        committed = self.spent + self.expected_cost(self._running.values())
        skipped = []
        while self._waiting and (in_flight < self._slots or self.stopped_by):
            key = self._waiting.popleft()
            cost = self._level(key).dearest_cost
            if self.stopped_by or committed + cost > self.budget + _ROUNDING:
                skipped.append(key)
                continue
            future = self._start(key)
            self._running[future] = key
            in_flight += not future.done()
            committed += cost
        self._skip(skipped, self.stopped_by or "The budget is spent.")

    def _start(self, key: JobKey) -> Future[Result | Failure]:
        level = self._level(key)
        future: Future[Result | Failure] = Future()
        if isinstance(level.evaluator, Lookup):
            future.set_result(level.evaluator.result(key.id))
            return future
        atoms = self.study.starting_structure(*key)
        atoms.info["job"] = job_name(self.study.landscape.rows([key.id])[0], key.id, key.property, key.level)
        level.pickled = level.pickled or pickled(level.evaluator)
        task = Task(level.pickled, pickle.dumps(atoms))
        try:
            return self._executor.submit(worker.guarded, task, self._timeout, self._threads, self._helpers)
        except Exception as error:  # the executor has shut down
            future.set_exception(error)
            return future

    def _skip(self, keys: list[JobKey], reason: str) -> None:
        """Let plans choose jobs again that never ran to their end, and those that were waiting for them."""
        keys = [*keys, *(later for key in keys for later in self._after_relaxation.pop(key, ()))]
        if keys:
            self.study.release(_batch(keys))
            self.records += [JobRecord(key.id, key.property, key.level, NOT_RUN, reason=reason) for key in keys]

    def _book(self, futures: list[Future[Result | Failure]]) -> None:
        results: dict[LevelKey, dict[str, Result]] = defaultdict(dict)
        failures = {}
        for future in futures:
            key = self._running[future]
            ending = ending_of(future)
            if isinstance(ending, Failure):
                failures[key] = ending
            else:
                results[LevelKey(key.property, key.level)][key.id] = ending
        for level, by_id in results.items():
            failures |= self._book_results(level, by_id)
        for future in futures:
            del self._running[future]
        for key, failure in failures.items():
            self._note_failure(key, failure)

    def _book_results(self, level_key: LevelKey, results: dict[str, Result]) -> dict[JobKey, Failure]:
        """Returns a failure for each result that the study cannot take."""
        level = self._levels[level_key]
        evaluator = level.evaluator
        unit = getattr(evaluator, "unit", None) if self.study.get_property(level_key.property).converts else None
        completed = {
            id: replace(
                result,
                unit=result.unit or unit,
                source=result.source or level.source,
                relaxed=getattr(evaluator, "relaxes", None) if result.relaxed is None else result.relaxed,
            )
            for id, result in results.items()
        }
        try:
            held = self.study.book(*level_key, completed, Doubt.HOLD).held
        except InputError as error:
            if len(results) == 1:
                return {
                    JobKey(*level_key, id): Failure(str(error), Blame.EVALUATOR, one.cost or 0)
                    for id, one in results.items()
                }
            return {key: why for id in results for key, why in self._book_results(level_key, {id: results[id]}).items()}
        level.is_proven = True
        self._mark_as_failed(level)
        for id, result in results.items():
            key = JobKey(*level_key, id)
            cost = self._charge(level, result.cost)
            self.records.append(
                JobRecord(id, *level_key, FLAGGED if id in held else DONE, cost=cost, reason=held.get(id, ""))
            )
            level.flagged_in_a_row = level.flagged_in_a_row + 1 if id in held else 0
            if id in held:
                self._skip(self._after_relaxation.pop(key, []), "Its relaxation is flagged.")
            else:
                self._waiting.extend(self._after_relaxation.pop(key, []))
        if level.flagged_in_a_row >= _HOPELESS_IF_MISTYPED and held:
            self.stopped_by = f"The last {level_key.level} values are all flagged: {next(reversed(held.values()))}"
        return {}

    def _charge(self, level: _LevelRun, measured: float | None) -> float:
        level.dearest_cost = max(level.dearest_cost, measured or 0)
        self.spent += max(level.declared_cost, measured or 0)
        return measured or level.declared_cost

    def _note_failure(self, key: JobKey, failure: Failure) -> None:
        """A failed job stays pending until it is clear that the evaluator works for other crystals."""
        if failure.blame is Blame.NOBODY:
            self.stopped_by = f"The run was interrupted, and no crystal is marked as failed. {failure.reason}"
            self._skip([key], failure.reason)
            return
        level = self._level(key)
        cost = self._charge(level, failure.cost)
        self.records.append(JobRecord(key.id, key.property, key.level, FAILED, cost=cost, reason=failure.reason))
        self._skip(self._after_relaxation.pop(key, []), "Its relaxation failed.")
        level.streak[key] = failure
        if level.is_proven and isinstance(level.evaluator, Lookup):  # a table that lacks a crystal always will
            self._mark_as_failed(level)
        elif _is_hopeless(level):
            self.stopped_by = _all_failed(key.level, level)

    def _mark_as_failed(self, level: _LevelRun) -> None:
        for key, failure in level.streak.items():
            self.study.fail(_batch([key]), failure.reason)
        level.streak.clear()

    def close(self) -> None:
        """Keep what has finished, and stop the rest."""
        finished = [future for future in self._running if not future.cancel() and future.done()]
        if self._helpers is not None:
            self._executor.shutdown()
            for helper in self._helpers:
                helper.stop()
        self._book(finished)
        for level_key, level in self._levels.items():
            if level.is_proven and not _is_hopeless(level):
                self._mark_as_failed(level)
            elif level.streak:
                self.stopped_by = _all_failed(level_key.level, level)

    def result(self, ending: str = "") -> SearchResult:
        """The jobs so far, with values and errors as the study now has them: converted, and less any reference."""
        jobs = pd.DataFrame(self.records, columns=JobRecord._fields)
        for level, own in jobs[jobs["status"].isin([DONE, FLAGGED])].groupby(["property", "level"]):
            stored = self.study.values(*level).reindex(own["id"])
            jobs.loc[own.index, ["value", "error"]] = stored[["value", "error"]].to_numpy()
        return SearchResult(jobs, self.spent, self.stopped_by or ending)


def _is_hopeless(level: _LevelRun) -> bool:
    mistyped = sum(failure.blame is Blame.EVALUATOR for failure in level.streak.values())
    return len(level.streak) >= _HOPELESS_STREAK or mistyped >= _HOPELESS_IF_MISTYPED


def _all_failed(name: str, level: _LevelRun) -> str:
    which = f"The last {len(level.streak)} {name} jobs" if level.is_proven else f"Every {name} job"
    reason = next(reversed(level.streak.values())).reason
    return f"{which} failed, so no crystal is blamed for it. Check the evaluator. The last said: {reason}"


def ending_of(future: Future[Result | Failure]) -> Result | Failure:
    """What a finished or cancelled job left."""
    try:
        return future.result()
    except (Exception, CancelledError) as error:  # a helper stands between the executor and the crystal
        return Failure(f"The executor lost the job ({type(error).__name__}: {error}).", Blame.NOBODY)


def _batch(keys: Iterable[JobKey]) -> pd.DataFrame:
    return pd.DataFrame(keys, columns=JobKey._fields)


def pickled(evaluator: Any) -> bytes:
    """An evaluator as it is sent to a worker, or `InputError`."""
    try:
        return bytes(cloudpickle.dumps(evaluator))
    except Exception as error:
        raise InputError(
            f"The evaluator cannot be sent to another process ({error}). Make what it holds inside it, "
            "or give CalculatorEnergy a function that makes the calculator."
        ) from None


@contextmanager
def _ending_tidily_on_sigterm() -> Iterator[None]:
    """A scheduler's SIGTERM then leaves no job pending. A program with its own handler keeps it."""
    is_ours = (
        threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )

    def end(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)  # the shell's code for a death by this signal

    if is_ours:
        signal.signal(signal.SIGTERM, end)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def running(
    study: Study,
    evaluators: dict[LevelKey, Any],
    executor: Any = None,
    workers: int | None = None,
    timeout: float | None = None,
    budget: float = math.inf,
) -> Iterator[Runner]:
    """A runner. However the block ends, finished values are kept and the other jobs are released."""
    with _ending_tidily_on_sigterm(), study.running() as owner, with_bars():
        runner = Runner(study, evaluators, executor, workers, timeout, budget, owner)
        try:
            yield runner
        finally:
            runner.close()

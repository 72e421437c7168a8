"""Single calculations that are no job of a study, such as a lone molecule or a trial for the time that a job takes."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mfnb.core.progress import report
from mfnb.evaluators import worker
from mfnb.evaluators.local_pool import LocalPool
from mfnb.evaluators.runner import ending_of, pickled
from mfnb.result import Result

if TYPE_CHECKING:
    from ase import Atoms

_WAIT = 0.25  # seconds between chances to cancel


@contextmanager
def working_aside(
    evaluator: Any, label: str, executor: Any, timeout: float | None, threads: int | None = None
) -> Iterator[Callable[[Atoms], Result | worker.Failure]]:
    """A block that gives a function, which evaluates one structure in a worker and waits for it.

    Args:
        evaluator: A function of `Atoms`.
        label: What the progress bar says.
        executor: As for `run`.
        timeout: As for `run`.
        threads: The most that a worker on this machine may use; by default all.
    """
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    sent = pickled(evaluator)
    pool = executor or LocalPool(1)
    helpers: list[worker.Helper] | None = None if executor else []

    def evaluate(atoms: Atoms) -> Result | worker.Failure:
        future = pool.submit(worker.guarded, worker.Task(sent, pickle.dumps(atoms)), timeout, threads, helpers)
        try:
            while not (future.cancelled() or wait([future], _WAIT).done):
                report(label, 0, 1)
        finally:
            future.cancel()
        report(label, 1, 1)
        return ending_of(future)

    try:
        yield evaluate
    finally:
        if helpers is not None:
            pool.shutdown()
            for helper in helpers:
                helper.stop()

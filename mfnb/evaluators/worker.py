"""Evaluate in a helper process, so that a crash or a time-out fails one job on any executor.

Each thread that calls `guarded` keeps one helper, and starts another only after it has died.
"""

from __future__ import annotations

import math
import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import psutil

from mfnb.errors import InputError

_local = threading.local()
_START = "import sys; sys.path[:] = sys.argv[1:]; from mfnb.evaluators.worker import serve; serve()"


class Outcome(NamedTuple):
    """A value and its error, or the `failure` that left none, with the CPU hours taken."""

    value: float = math.nan
    error: float = 0.0
    hours: float = 0.0
    failure: str = ""


def attempt(task: Callable[[], Any]) -> Outcome:
    """Run the task here. Its cost is its CPU time or, if that is longer, the time that it held a worker."""
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    try:
        result = task()
        value, error = map(float, result if isinstance(result, tuple) else (result, 0.0))
        finite = math.isfinite(value) and 0 <= error < math.inf
        outcome = Outcome(value, error) if finite else Outcome(failure=f"The evaluator returned {result!r}.")
    except Exception as failure:
        outcome = Outcome(
            failure=str(failure) if isinstance(failure, InputError) else f"{type(failure).__name__}: {failure}"
        )
    return outcome._replace(hours=max(time.perf_counter() - start, sum(os.times()[:4]) - cpu) / 3600)


class Helper:
    """A Python process that runs pickled tasks. `threads` limits its libraries, unless the user has done so."""

    def __init__(self, threads: int | None = None) -> None:
        names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
        environment = (dict.fromkeys(names, str(threads)) if threads else {}) | dict(os.environ)
        command, pipe = [sys.executable, "-c", _START, *map(str, sys.path)], subprocess.PIPE
        self.process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)
        self.stop = weakref.finalize(self, _stop, self.process)

    def run(self, task: bytes, timeout: float | None) -> Outcome:
        """The task's outcome. After a crash or a time-out, the helper is stopped."""
        start, expired = time.perf_counter(), threading.Event()

        def expire() -> None:
            expired.set()
            kill_tree(self.process.pid)

        timer = threading.Timer(timeout or 0, expire)
        try:
            pickle.dump(task, self.process.stdin)
            self.process.stdin.flush()
            pickle.load(self.process.stdout)  # the task is loaded, so imports do not count as its time
            if timeout:
                timer.start()
            return Outcome(*pickle.load(self.process.stdout))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.stop()
            crashed = f"The evaluator crashed with exit code {self.process.returncode}."
            failure = f"It ran past the time-out of {timeout:g} s." if expired.is_set() else crashed
            return Outcome(hours=(time.perf_counter() - start) / 3600, failure=failure)
        finally:
            timer.cancel()


def guarded(task: bytes, timeout: float | None, threads: int | None, helpers: list[Helper] | None = None) -> Outcome:
    """Run a pickled task in this thread's helper. New helpers are added to `helpers`, for the caller to stop."""
    if not hasattr(_local, "helper") or _local.helper.process.poll() is not None:
        _local.helper = Helper(threads)
        if helpers is not None:
            helpers.append(_local.helper)
    return _local.helper.run(task, timeout)


def kill_tree(pid: int) -> None:
    """End a process that mfnb started, and the programs that it runs."""
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with suppress(psutil.Error):
                process.kill()


def _stop(process: Any) -> None:
    if process.poll() is None:
        kill_tree(process.pid)
    process.wait()
    for stream in (process.stdin, process.stdout):
        with suppress(OSError):
            stream.close()


def serve() -> None:
    """The helper's loop. It ends, with all that it started, as soon as its parent is gone."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what evaluators print must not mix with the replies
    tasks: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                tasks.put(pickle.load(requests))
        kill_tree(os.getpid())

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            task = pickle.loads(tasks.get())
        except Exception as error:
            task = partial(_raise, error)
        pickle.dump(None, replies)
        pickle.dump(tuple(attempt(task)), replies)


def _raise(error: Exception) -> None:
    raise error

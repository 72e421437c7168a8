"""Evaluate in a helper process, so that a crash or a time-out fails one job on any executor.

Each thread that calls `guarded` keeps one helper, and starts another only after it has died.
"""

from __future__ import annotations

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import lru_cache, partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import psutil

from mfnb.errors import InputError
from mfnb.result import Result

_local = threading.local()
_START = "import sys; sys.path[:] = sys.argv[1:]; from mfnb.evaluators.worker import serve; serve()"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_ASKED_TO_END = tuple(-getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, name))
_PROGRAMMING_ERRORS = (NameError, ImportError, AttributeError, TypeError, SyntaxError, FileNotFoundError)
_POLL = 0.2  # seconds between looks at whether a silent helper still lives
_KEPT_EVALUATORS = 4  # each may hold a calculator that took long to build


class Blame(Enum):
    """What a job without a result says about its crystal."""

    CRYSTAL = "crystal"  # the calculation failed, perhaps for this crystal alone
    EVALUATOR = "evaluator"  # the evaluator itself seems to be wrong
    NOBODY = "nobody"  # the job was interrupted


class Failure(NamedTuple):
    """Why a job left no result, and the CPU hours that it took."""

    reason: str
    blame: Blame = Blame.CRYSTAL
    cost: float = 0.0


class Task(NamedTuple):
    """An evaluator and a structure, both pickled. A helper unpickles each evaluator once."""

    evaluator: bytes
    atoms: bytes


def attempt(work: Callable[[], Any]) -> Result | Failure:
    """Do the work here. Its cost is its CPU time or, if that is longer, the time that it held a worker."""
    wall_start = time.perf_counter()
    cpu_start = _cpu_seconds()
    try:
        ending = _as_result(work())
    except InputError as error:
        ending = Failure(str(error))
    except Exception as error:
        blame = Blame.EVALUATOR if isinstance(error, _PROGRAMMING_ERRORS) else Blame.CRYSTAL
        ending = Failure(f"{type(error).__name__}: {error}", blame)
    hours = max(time.perf_counter() - wall_start, _cpu_seconds() - cpu_start) / 3600
    if isinstance(ending, Failure):
        return ending._replace(cost=hours)
    return ending if ending.cost is not None else replace(ending, cost=hours)


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _as_result(returned: Any) -> Result | Failure:
    if isinstance(returned, Result):
        result = replace(returned, geometry=returned.geometry and returned.geometry.copy())  # without its calculator
    else:
        result = Result(*map(float, returned)) if isinstance(returned, tuple) else Result(float(returned))
    if math.isfinite(result.value) and 0 <= result.error < math.inf:
        return result
    return Failure(f"The evaluator returned {returned.value if returned is result else returned!r}.")


class Helper:
    """A Python process that runs tasks. `threads` limits its libraries, unless the user has done so.

    It leads a process group of its own. Signals for the caller then pass it by, and all that it starts ends with it.
    """

    def __init__(self, threads: int | None = None) -> None:
        limits = dict.fromkeys(_THREAD_VARIABLES, str(threads)) if threads else {}
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=limits | dict(os.environ),
            start_new_session=True,
        )
        self._replies: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=_pass_on, args=(self.process.stdout, self._replies.put), daemon=True).start()
        self.stop = weakref.finalize(self, _stop, self.process)

    def run(self, task: Task, timeout: float | None) -> Result | Failure:
        """The task's ending. After a crash or a time-out, the helper is stopped."""
        start = time.perf_counter()
        try:
            pickle.dump(task, self.process.stdin)
            self.process.stdin.flush()
            self._reply(None)  # the task is loaded, so imports do not count as its time
            ending: Result | Failure = self._reply(timeout)
            return ending
        except TimeoutError:
            failure = Failure(f"It ran past the time-out of {timeout:g} s.")
        except (EOFError, OSError, ValueError):
            code = self.process.poll() if self.stop.alive else None
            if not self.stop.alive or code in _ASKED_TO_END:
                failure = Failure("The job was interrupted.", Blame.NOBODY)
            else:
                failure = Failure(f"The evaluator crashed with exit code {code}.")
        self.stop()
        return failure._replace(cost=(time.perf_counter() - start) / 3600)

    def _reply(self, timeout: float | None) -> Any:
        """The next message. A program that the helper started may keep its pipe open, so its life is watched."""
        deadline = time.monotonic() + (timeout or math.inf)
        while time.monotonic() < deadline:
            with suppress(Empty):
                return self._replies.get(timeout=_POLL)
            if self.process.poll() is not None:
                raise EOFError
        raise TimeoutError


def guarded(task: Task, timeout: float | None, threads: int | None, helpers: list[Helper] | None) -> Result | Failure:
    """Run a task in this thread's helper. New helpers are added to `helpers`, for the caller to stop."""
    if not hasattr(_local, "helper") or _local.helper.process.poll() is not None:
        _local.helper = Helper(threads)
        if helpers is not None:
            helpers.append(_local.helper)
    ending: Result | Failure = _local.helper.run(task, timeout)
    return ending


def _kill_with_offspring(pid: int) -> None:
    """End a helper and the programs that it started, whether they have left its group or lost their parent."""
    family = []
    with suppress(psutil.Error):
        family = psutil.Process(pid).children(recursive=True)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    with suppress(OSError, psutil.Error):
        if hasattr(os, "killpg"):
            os.killpg(pid, signal.SIGKILL)
        else:
            psutil.Process(pid).kill()


def _stop(process: Any) -> None:
    _kill_with_offspring(process.pid)
    process.wait()
    with suppress(OSError):
        process.stdin.close()


def _pass_on(stream: Any, deliver: Callable[[Any], None]) -> None:
    """Deliver each pickled message until the stream ends."""
    with stream, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            deliver(pickle.load(stream))


def serve() -> None:
    """The helper's loop. It ends, with all that it started, as soon as its parent is gone."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what evaluators print must not mix with the replies
    tasks: SimpleQueue[Task] = SimpleQueue()

    def listen() -> None:
        _pass_on(requests, tasks.put)
        _kill_with_offspring(os.getpid())

    def reply(message: object) -> None:
        replies.write(pickle.dumps(message))
        replies.flush()

    threading.Thread(target=listen, daemon=True).start()
    load = lru_cache(_KEPT_EVALUATORS)(pickle.loads)
    while True:
        task = tasks.get()
        try:
            work = partial(load(task.evaluator), pickle.loads(task.atoms))
        except Exception as error:
            reply("loaded")
            reply(Failure(f"The evaluator cannot be loaded ({type(error).__name__}: {error}).", Blame.EVALUATOR))
        else:
            reply("loaded")
            reply(attempt(work))

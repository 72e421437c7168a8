"""Work off the kernel's own thread, with progress and cancelling."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from mfnb.core.progress import listening
from mfnb.errors import Cancelled, InputError

Task = Callable[[], object]
_TELL_SECONDS = 0.25  # between two reports of progress


class Step(NamedTuple):
    """How far a task has come: `done` of `total` in the stage called `label`, which began at the time `since`."""

    label: str
    done: int = 0
    total: int = 0
    since: float = 0.0  # on the monotonic clock


def sentence(error: BaseException) -> str:
    """An error as the user should read it."""
    if isinstance(error, InputError | OSError):
        return str(error)
    logging.getLogger("mfnb").debug("Unexpected error", exc_info=error)
    return f"That did not work ({type(error).__name__}: {error}). The study is safe; please report this."


class Lane:
    """Runs tasks in turn on a thread that lives only while there are any. A task replaces a waiting one of its name.

    Args:
        fail: Gets whatever a task raises, `Cancelled` too.
        tell: Gets each task's progress, and None when there is nothing left to do.
    """

    def __init__(
        self, fail: Callable[[Exception], None], tell: Callable[[Step | None], None] = lambda _step: None
    ) -> None:
        self._fail = fail
        self._tell = tell
        self._waiting: dict[object, tuple[str, Task]] = {}
        self._lock = threading.RLock()
        self._cancelled = threading.Event()
        self._step = Step("")
        self._told = 0.0
        self.idle = threading.Event()
        self.idle.set()

    def add(self, task: Task, name: object = None, label: str = "") -> None:
        """Queue a `task`, perhaps under a `name`. The `label` is shown until the task reports a stage of its own."""
        with self._lock:
            self._waiting[object() if name is None else name] = label, task
            if self.idle.is_set():
                self.idle.clear()
                threading.Thread(target=self._work, daemon=True, name="mfnb").start()

    def cancel(self) -> None:
        """Stop the running task at its next report."""
        with self._lock:
            self._cancelled.set()

    def _listen(self, label: str, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        now = time.monotonic()
        goes_on = label == self._step.label and done >= self._step.done
        self._step = Step(label, done, total, self._step.since if goes_on else now)
        if now - self._told > _TELL_SECONDS:
            self._told = now
            self._tell(self._step)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._tell(None)
                    if not self._waiting:  # telling may have added one
                        self.idle.set()
                        return
                label, task = self._waiting.pop(next(iter(self._waiting)))
                self._cancelled.clear()
            self._step = Step(label, since=time.monotonic())
            self._tell(self._step)
            try:
                with listening(self._listen):
                    task()
            except Exception as error:
                self._fail(error)

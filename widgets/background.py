"""Work off the kernel's own thread, with progress and cancelling."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable

from mfnb.core.progress import listening
from mfnb.errors import Cancelled, InputError

Task = Callable[[], object]


def sentence(error: BaseException) -> str:
    """An error as the user should read it."""
    if isinstance(error, InputError | OSError):
        return str(error)
    logging.getLogger("mfnb").debug("Unexpected error", exc_info=error)
    return f"That did not work ({type(error).__name__}: {error}). The study is safe; please report this."


class Lane:
    """Runs tasks in turn on a thread that lives only while there are any. A task replaces a waiting one of its name.

    `tell(text, share)` gets progress, and an empty text at the end. `fail(name, sentence)` gets errors.
    """

    def __init__(self, tell: Callable[[str, float], None], fail: Callable[[str, str], None]) -> None:
        self._tell, self._fail = tell, fail
        self._waiting: dict[object, tuple[str, Task]] = {}
        self._lock, self._cancelled, self.idle = threading.Lock(), threading.Event(), threading.Event()
        self._told = 0.0
        self.idle.set()

    def add(self, name: object, label: str, task: Task) -> None:
        """Queue a task."""
        with self._lock:
            self._waiting[name] = label, task
            if self.idle.is_set():
                self.idle.clear()
                threading.Thread(target=self._work, daemon=True, name="mfnb").start()

    def cancel(self) -> None:
        """Drop the waiting tasks, and stop the running one at its next report."""
        with self._lock:
            self._waiting.clear()
            self._cancelled.set()

    def _listen(self, label: str, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        if time.monotonic() - self._told > 0.2:
            self._told = time.monotonic()
            self._tell(label, done / max(total, 1))

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self.idle.set()
                    return
                label, task = self._waiting.pop(next(iter(self._waiting)))
                self._cancelled.clear()
            self._tell(label, 0.0)
            try:
                with listening(self._listen):
                    task()
            except Cancelled:
                self._fail(label, "")
            except Exception as error:
                self._fail(label, sentence(error))
            if not self._waiting:
                self._tell("", 0.0)

"""Progress of long work, told to whichever interface is listening."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Call `listener(label, done, total)` as work in this thread advances. It may raise `Cancelled` to stop it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def part_of(label: str, start: int, total: int, counted: bool = True) -> AbstractContextManager[None]:
    """Report inner work as the part of a larger task that begins at `start`. Unless `counted`, it stays there."""
    outer = _listener.get()
    return listening(outer and (lambda _label, done, _total: outer(label, start + done * counted, total)))


def report(label: str, done: int, total: int) -> None:
    """Tell the listener, if any, how far the work called `label` has come."""
    if listener := _listener.get():
        listener(label, done, total)


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Yield the items, reporting each."""
    report(label, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report(label, done, total)


class Bars:
    """A listener that draws a bar for work that lasts over a second, in a notebook or on a terminal."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._label, self._start = "", 0.0

    def __call__(self, label: str, done: int, total: int) -> None:
        if label != self._label or done >= total:
            self.close()
            self._label, self._start = label, time.monotonic()
        if self._bar is None and time.monotonic() - self._start > 1:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=label, total=total, initial=done, leave=False, disable=None, unit="")
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        """Remove the bar."""
        if self._bar is not None:
            self._bar.close()
        self._bar = None


@contextmanager
def with_bars() -> Iterator[None]:
    """Draw bars, unless something already listens."""
    with closing(Bars()) as bars, listening(_listener.get() or bars):
        yield

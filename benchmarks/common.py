"""Rows of results, and timing."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import mock

Row = dict[str, str]


def row(test: str, result: str, target: str = "") -> Row:
    """One line of a table."""
    return {"test": test, "result": result, "target": target}


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def ratio(test: str, peer: float, own: float, target: str = "") -> Row:
    """A speed-up, with both times."""
    return row(test, f"{peer / own:.3g}× ({duration(peer)} against {duration(own)})", target)


def duration(time_taken: float) -> str:
    """Seconds as text."""
    return f"{1000 * time_taken:.3g} ms" if time_taken < 1 else f"{time_taken:.3g} s"


@contextmanager
def empty_cache() -> Iterator[None]:
    """Nothing computed before counts."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, MFNB_CACHE=folder):
        yield

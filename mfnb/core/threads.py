"""Run compiled kernels on several threads.

Plain threads over kernels that release the GIL are safe from any caller; numba's own thread pools are not.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

from mfnb.core.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """The usable cores, or `NUMBA_NUM_THREADS` if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


class _SerialBlas:
    """Keep BLAS on one thread while any caller needs that. Its own threads only slow small or parallel work."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0
        self._controller: ThreadpoolController | None = None
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)

                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()


@serial_blas()
def thread_map(function: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """Apply `function` to each item, in order, reporting progress under `label`."""
    if thread_count() == 1 or len(items) < 2:
        return list(track(map(function, items), label, len(items)))
    pool = ThreadPoolExecutor(thread_count())
    try:
        return list(track(pool.map(function, items), label, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


def each_in_blocks(function: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """`thread_map` for work so quick that handing out single items would cost more."""
    parts = thread_map(lambda part: list(map(function, items[part])), blocks(len(items), 128), label)
    return [result for part in parts for result in part]


def blocks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

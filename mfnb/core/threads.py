"""Run compiled kernels on several threads.

Plain threads over kernels that release the GIL are safe from any caller; numba's own thread pools are not.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from mfnb.core.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """The usable cores, or `NUMBA_NUM_THREADS` if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def thread_map(function: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """Apply `function` to each item, in order, reporting progress under `label`."""
    if thread_count() == 1 or len(items) < 2:
        return list(track(map(function, items), label, len(items)))
    pool = ThreadPoolExecutor(thread_count())
    try:
        return list(track(pool.map(function, items), label, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


def blocks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

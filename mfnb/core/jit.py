"""The one way in which mfnb compiles a loop."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Reordered sums let loops vectorise. NaN and infinity keep their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. The result releases the GIL, so `threads.thread_map` scales it."""
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=FAST_MATH, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Compile a small helper into each compiled function that calls it."""
    return cast(Function, numba.njit(inline="always", fastmath=FAST_MATH, error_model="numpy")(function))

"""Evaluators that have a name. A module of this package that lists some as `NAMED` adds them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from mfnb.registry import discover


class Named(NamedTuple):
    """An evaluator with its default settings."""

    name: str
    make: Callable[[], Any]  # may raise `ImportError`


@cache
def named_evaluators() -> dict[str, Named]:
    """Every named evaluator by its name."""
    return discover("mfnb.evaluators", "NAMED")

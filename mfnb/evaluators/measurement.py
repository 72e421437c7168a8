"""What an evaluator may return in place of a bare number."""

from typing import NamedTuple


class Measurement(NamedTuple):
    """A value and its standard error, both in the property's unit."""

    value: float
    error: float = 0.0

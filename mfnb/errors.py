"""The errors that mfnb raises on purpose."""

import math
from numbers import Real


class InputError(ValueError):
    """A file or an argument cannot be used. The message names the place and the remedy."""


class Cancelled(Exception):
    """The user stopped long work."""


class StudyExistsError(InputError, FileExistsError):
    """Creating a study would overwrite a file."""


class DamageError(InputError):
    """A study file is not as it was written."""


class SlipError(InputError):
    """New values cannot be right. The message names the likely cause, and `insist` lets them in all the same."""


class StorageError(OSError):
    """The study file could not be read or written, and is unchanged."""


def require_count(value: float, name: str, least: int = 1) -> int:
    """`value` as an int, or `InputError` unless it is a whole number of at least `least`."""
    if not (isinstance(value, Real) and least <= value < math.inf and value == int(value)):
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} up.")
    return int(value)


def require_positive(value: float, name: str) -> float:
    """`value` as a float, or `InputError` unless it is finite and above zero."""
    if not (isinstance(value, Real) and 0 < value < math.inf):
        raise InputError(f"{name} is {value!r}. Give a number above 0.")
    return float(value)

"""The sizes past which mfnb refuses, all far above real use. docs/limits.md explains them."""

from mfnb.errors import InputError

CRYSTALS = 1_000_000
ATOMS_PER_CELL = 20_000
RELAXED_ATOMS = 3_000
TRAINING_VALUES = 4_000
MIXTURES = 100_000
FILE_BYTES = 1_000_000_000
UNPACKED_BYTES = 4_000_000_000


def refuse_above(limit: int, count: int, what: str, remedy: str) -> None:
    """Raise `InputError` if `count` of `what` exceeds `limit`."""
    if count > limit:
        raise InputError(f"{count:,} {what} exceed the limit of {limit:,}. {remedy}")

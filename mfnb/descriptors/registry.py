"""The descriptors that a property can name."""

from functools import cache

from mfnb.descriptors.descriptor import Descriptor
from mfnb.registry import discover


@cache
def descriptors() -> dict[str, Descriptor]:
    """Every descriptor by its name."""
    return discover("mfnb.descriptors", "DESCRIPTOR")

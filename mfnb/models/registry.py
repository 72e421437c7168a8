"""The models that a property can name."""

from functools import cache

from mfnb.models.model import Model
from mfnb.registry import discover


@cache
def models() -> dict[str, Model]:
    """Every model by its name."""
    return discover("mfnb.models", "MODEL")

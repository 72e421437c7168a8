"""Something worth knowing about each crystal, and the levels at which it can be computed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from numbers import Real
from typing import Any

from mfnb.errors import InputError
from mfnb.names import find_name, with_unit

MODELS = ("default", "paper", "mo-pdts")
DESCRIPTORS = ("chemistry", "pores", "symmetry-functions", "jarvis")
STORED = "stored function values"  # what a function becomes in a study file, which holds no code


@dataclass(frozen=True)
class Property:
    """`levels` maps each level's name to its cost per crystal (CPU hours), cheapest first.

    `goal` is "min" or "max". `descriptor` is what the model learns from: one of `DESCRIPTORS`, a list of table
    columns (empty for none), or a function of `Atoms`; by default it is chosen from the structures. `model` is
    "default", or "paper" or "mo-pdts" for the two published models.
    """

    name: str
    _: KW_ONLY
    levels: Mapping[str, float]
    unit: str = ""
    goal: str = "min"
    descriptor: str | Sequence[str] | Callable[..., Any] | None = None
    model: str = "default"

    def __post_init__(self) -> None:
        if not isinstance(self.levels, Mapping) or not self.levels:
            raise InputError(f"Property '{self.name}' needs levels with costs, such as {{'ff': 0, 'pbe': 0.84}}.")
        for name in (self.name, *self.levels):
            if not isinstance(name, str) or not name.strip():
                raise InputError(f"{name!r} cannot name a property or a level. Use text.")
        previous = 0.0
        for level, cost in self.levels.items():
            if not isinstance(cost, Real) or not previous <= float(cost) < math.inf:
                raise InputError(
                    f"Level '{level}' of '{self.name}' has the cost {cost!r}. Give costs from 0 up, cheapest first."
                )
            previous = float(cost)
        descriptor = self.descriptor
        if isinstance(descriptor, str):
            descriptor = descriptor if descriptor in (*DESCRIPTORS, STORED) else (descriptor,)
        elif descriptor is not None and not callable(descriptor):
            descriptor = tuple(map(str, descriptor))
        checked = {
            "levels": {level: float(cost) for level, cost in self.levels.items()},
            "goal": find_name(self.goal, ("min", "max"), "goal"),
            "model": find_name(self.model, MODELS, "model"),
            "descriptor": descriptor,
        }
        for field, value in checked.items():
            object.__setattr__(self, field, value)

    @property
    def top(self) -> str:
        """The highest level."""
        return list(self.levels)[-1]

    @property
    def sign(self) -> int:
        """What to multiply values by so that lower is better."""
        return 1 if self.goal == "min" else -1

    def level(self, name: str) -> str:
        """The level meant by `name`, or `InputError`."""
        return find_name(name, self.levels, f"'{self.name}' level")

    def label(self, level: str, relative: bool = False) -> str:
        """Such as "pbe energy (kJ/mol)"."""
        return with_unit(f"{'relative ' * relative}{level} {self.name}", self.unit)

    def to_json(self) -> dict[str, Any]:
        """Arguments that rebuild the property."""
        return asdict(replace(self, descriptor=STORED) if callable(self.descriptor) else self)

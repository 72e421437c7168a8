"""Which of the user's evaluators computes which level."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mfnb.errors import InputError
from mfnb.evaluators.functions import Lookup, as_evaluator
from mfnb.study.study import Study


class LevelKey(NamedTuple):
    """One level of one property."""

    property: str
    level: str

    def own_names(self) -> tuple[Any, ...]:
        """The keys under which a mapping names this level, and not merely its property."""
        return tuple(self), f"{self.property}/{self.level}", self.level


def has_own_evaluator(given: Any, level: LevelKey) -> bool:
    """Whether `given` is a mapping that names the level."""
    return isinstance(given, Mapping) and any(name in given for name in level.own_names())


def assign(study: Study, given: Any, levels: Iterable[LevelKey]) -> dict[LevelKey, Any]:
    """The evaluator of each level. `given` is one evaluator, or a mapping from levels or properties to them."""
    assigned = {level: _evaluator(study, given, level) for level in levels}
    sharing = [level.property for level in assigned if not has_own_evaluator(given, level)]
    evaluators_left = len(set(sharing)) if isinstance(given, Mapping) else 1
    if len(sharing) > evaluators_left:  # the same number would be recorded under each
        raise InputError("Several levels would share one evaluator. Give a mapping from each level to its own.")
    return assigned


def _evaluator(study: Study, given: Any, level: LevelKey) -> Any:
    if isinstance(given, Mapping):
        names = [name for name in (*level.own_names(), level.property) if name in given]
        if not names:
            raise InputError(
                f"There is no evaluator for level '{level.level}' of '{level.property}'. Add one under '{level.level}'."
            )
        given = given[names[0]]
    evaluator = as_evaluator(given, study.landscape)
    if isinstance(evaluator, Lookup):
        return evaluator
    study.landscape.require_structures()
    item = study.get_property(level.property)
    if getattr(evaluator, "unit", None) == "eV/cell" and not item.converts:
        raise InputError(f"A calculator gives energies, so '{item.name}' needs a unit such as kJ/mol. Give it one.")
    relaxes = getattr(evaluator, "relaxes", None)
    if {relaxes, item.levels[level.level].relaxes} == {True, False}:
        does, is_said_to = ("relaxes", "keep") if relaxes else ("keeps", "relax")
        raise InputError(
            f"The evaluator {does} the geometry, and level '{level.level}' is said to {is_said_to} it. "
            "Choose another evaluator, or correct the level."
        )
    return evaluator

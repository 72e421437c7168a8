"""A landscape whose values are all known, from which fresh studies can be played."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from mfnb.crystals.landscape import Landscape
from mfnb.errors import InputError
from mfnb.formats.bundled import column_structures
from mfnb.properties import Property
from mfnb.study.study import Study

if TYPE_CHECKING:
    from ase import Atoms


@dataclass(frozen=True)
class Replay:
    """A `landscape` and its `properties`, with values that a study sees only after asking for them.

    `truth` gives each level's values, as a Series or a column's name, under the level or (property, level).

    A level that it omits is looked for as a column of the level's name, or else the property's. Free levels are given
    to each study at the start. `structures`, under the same keys, gives ASE structures by id, with any forces and
    stress; the columns of a bundled example bring their own.
    """

    landscape: Landscape
    properties: Sequence[Property]
    truth: Mapping[Any, pd.Series | str] | None = None
    structures: Mapping[Any, Mapping[str, Atoms]] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "properties", list(self.properties))

    @cached_property
    def values(self) -> dict[tuple[str, str], pd.Series]:
        """The true values by (property, level), without gaps."""
        sources = self._sources.items()
        return {key: (self.landscape.column(one) if isinstance(one, str) else one).dropna() for key, one in sources}

    @cached_property
    def _sources(self) -> dict[tuple[str, str], pd.Series | str]:
        given = self.truth or {}
        found = {}
        for item in self.properties:
            for level in item.levels:
                column = item.name if level == item.top and level not in self.landscape.table else level
                found[item.name, level] = given.get((item.name, level), given.get(level, column))
        return found

    @cached_property
    def _structures(self) -> dict[tuple[str, str], Mapping[str, Atoms]]:
        given = self.structures or {}
        found = {}
        for (name, level), source in self._sources.items():
            own = column_structures(self.landscape, source) if isinstance(source, str) else {}
            found[name, level] = given.get((name, level), given.get(level, own))
        return found

    def _record(self, study: Study, name: str, level: str, values: pd.Series) -> None:
        known = self._structures[name, level]
        study.record(name, level, values, structures={id: known[id] for id in values.index if id in known} or None)

    @cached_property
    def pool(self) -> pd.Index:
        """The crystals that have a value at every level."""
        pool = self.landscape.ids
        for values in self.values.values():
            pool = pool[pool.isin(values.index)]
        if len(pool) < 2:
            raise InputError("A replay needs crystals whose values are known at every level. Check the columns.")
        return pool

    def top_values(self, name: str) -> pd.Series:
        """The pool's true values of a property at its highest level."""
        return self.values[name, next(item.top for item in self.properties if item.name == name)][self.pool]

    def with_properties(self, **changes: Any) -> Replay:
        """The same replay with these fields of every property changed, such as `model="paper"`."""
        properties = [replace(item, **changes) for item in self.properties]
        return Replay(self.landscape, properties, self.values, self._structures)

    def study(self, seed: int = 0) -> Study:
        """A new study in memory that holds the free levels."""
        study = Study.create(None, self.landscape, self.properties, seed)
        for item in self.properties:
            for level in (level for level, cost in item.levels.items() if cost == 0):
                self._record(study, item.name, level, self.values[item.name, level])
        return study

    def play(self, study: Study, batch: pd.DataFrame) -> None:
        """Record the true values of a batch."""
        for (name, level), rows in batch.groupby(["property", "level"], sort=False):
            self._record(study, name, level, self.values[name, level][rows["id"]])


def replay_of(study: Study, truth: Mapping[tuple[str, str], pd.Series | str] | None = None) -> Replay:
    """A replay of a study's landscape and properties. Levels that `truth` omits take the study's own values."""
    items = list(study.properties.values())
    own = {(item.name, level): study.values(item.name, level)["value"] for item in items for level in item.levels}
    return Replay(study.landscape, items, own | dict(truth or {}))

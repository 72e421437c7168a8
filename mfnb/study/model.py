"""One property's chain of levels, fitted on demand to the values that a study holds at one moment."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from hashlib import sha256
from typing import Any

import numpy as np

from mfnb import __version__
from mfnb.core.arrays import Bools
from mfnb.core.autoregressive import Known, Posterior, Values, fit_level
from mfnb.core.hyperparameters import Recipe
from mfnb.core.scores import straight_line
from mfnb.descriptors.cache import Arrays, from_disk
from mfnb.study import recipes
from mfnb.study.property import Property
from mfnb.study.recipes import Descriptor
from mfnb.units import stated_unit

Belief = Posterior | Known
_WORTH_SAVING = 200_000  # crystals x values
_SELF_SUFFICIENT = 10  # values
_SHRINKAGE = 0.25  # each level is expected to add this share of the variance that the one below added


@dataclass(eq=False)
class Model:
    """`data`, `pending` and `barred` (failed or dropped) go by level. `fits` is a cache that outlives the model."""

    property: Property
    data: dict[str, Values]
    pending: dict[str, Bools]
    barred: dict[str, Bools]
    describe: Callable[[], Descriptor]
    fits: dict[tuple[str, ...], tuple[Any, Belief]]
    lasting: bool  # whether the study will be opened again, so that large fits are worth keeping on disk
    unused: frozenset[str] = frozenset()  # levels under the top at which no work may be planned

    @cached_property
    def descriptor(self) -> Descriptor:
        """What the levels learn from."""
        return self.describe()

    @cached_property
    def computed(self) -> dict[str, Bools]:
        """By level, (crystals,) whether there is a value."""
        return {level: np.bincount(data.rows, minlength=data.size) > 0 for level, data in self.data.items()}

    @cached_property
    def observed(self) -> list[str]:
        """The levels that have values."""
        return [level for level, data in self.data.items() if len(data.rows)]

    @cached_property
    def given(self) -> list[str]:
        """The levels that are complete, or free and under the top with values."""
        return [
            level
            for level, cost in self.property.levels.items()
            if self.computed[level].all() or (cost == 0 and level in self.observed and level != self.property.top)
        ]

    @cached_property
    def open_levels(self) -> list[str]:
        """The levels at which work can be planned: those above the last one that is given."""
        levels = list(self.property.levels)
        start = levels.index(self.given[-1]) + 1 if self.given else 0
        usable = {name for name in levels if name not in self.unused and not self.outnumbered(name, levels[-1])}
        return [name for name in levels[start:] if name in usable or name == levels[-1]]

    def outnumbered(self, level: str, top: str) -> bool:
        """Whether a level up to `top` has so many more values than this lower one that it is better off without it."""
        levels = list(self.property.levels)
        most = max(
            (len(self.data[name].rows) for name in levels[levels.index(level) + 1 : levels.index(top) + 1]), default=0
        )
        return most >= _SELF_SUFFICIENT and len(self.data[level].rows) < most / 2

    def available(self, level: str) -> Bools:
        """(crystals,) whether a calculation at this level may be asked for."""
        return ~(self.computed[level] | self.pending[level] | self.barred[level])

    def floor(self, level: str) -> float:
        """Zero for a quantity such as an area; else minus infinity. docs/method.md gives the rule."""
        values, item = self.data[level].values, self.property
        is_amount = np.count_nonzero(values == 0) > 1 or (item.goal == "max" and bool(item.unit))
        return 0.0 if is_amount and values.min(initial=0) == 0 and not stated_unit(item.unit) else -np.inf

    def chain(self, level: str, planning: bool = False) -> tuple[str, ...]:
        """The levels up to this one that have values or, when `planning`, may get some."""
        levels = list(self.property.levels)
        used = {level, *self.observed, *(self.open_levels if planning else ())}
        return tuple(
            name for name in levels[: levels.index(level) + 1] if name in used and not self.outnumbered(name, level)
        )

    def posterior(self, level: str, planning: bool = False) -> Belief:
        """The belief about a level. When `planning`, levels without values take part through their priors."""
        return self.fitted(self.chain(level, planning))

    def fitted(self, chain: tuple[str, ...]) -> Belief:
        """The posterior of the last level of a chain."""
        key = [array.tobytes() for level in chain for array in self.data[level][1:]]
        if chain not in self.fits or self.fits[chain][0] != key:
            exact = self.data[chain[-1]].exact()
            self.fits[chain] = key, self._fit_or_load(chain, key) if np.isnan(exact).any() else Known(exact)
        return self.fits[chain][1]

    def _fit_or_load(self, chain: tuple[str, ...], key: list[bytes]) -> Posterior:
        data = self.data[chain[-1]]
        if not self.lasting or data.size * len(data.rows) < _WORTH_SAVING:
            return self.fit(chain, data)
        inputs = f"fit 2 {__version__} {self.property.to_json()} {chain} {self.descriptor.digest}"
        fitted = cache(partial(self.fit, chain, data))
        saved = from_disk(inputs + sha256(b"".join(key)).hexdigest(), lambda: fitted().saved())
        return fitted() if fitted.cache_info().currsize else self.fit(chain, data, saved)

    def fit(self, chain: tuple[str, ...], data: Values, saved: Arrays | None = None) -> Posterior:
        """Fit the last level of a chain to any values."""
        below = self.fitted(chain[:-1]) if len(chain) > 1 else None
        recipe = self.recipe(chain, len(data.rows))
        return fit_level(recipe, data, below, saved)

    def recipe(self, chain: tuple[str, ...], count: int) -> Recipe:
        """The priors of the last level of a chain. The published priors say nothing without values."""
        model = self.property.model if count else "default"
        given = [level for level in chain[:-1] if level in self.given]
        descriptor = self.descriptor.with_parts_of(self.data[given[-1]]) if given else self.descriptor
        if len(chain) > 1 and chain[-2] not in given:
            descriptor = descriptor.without_trend()
        return recipes.recipe(descriptor, model, self._expected_variance(chain) if len(chain) > 1 else None, count)

    def _expected_variance(self, chain: tuple[str, ...]) -> float:
        """What the last level is expected to add, as a share of the variance of the level below."""
        if len(chain) == 2:
            return _SHRINKAGE if self.property.levels[chain[0]] == 0 or self.computed[chain[0]].all() else _SHRINKAGE**2
        data, lower = self.data[chain[-2]], self.fitted(chain[:-2]).mean
        if len(data.rows) < 10 or not np.ptp(data.values):
            return _SHRINKAGE * self._expected_variance(chain[:-1])
        residuals = data.values - straight_line(lower[data.rows], data.values, lower[data.rows])[0]
        return _SHRINKAGE * max(float(residuals.var() / data.values.var()), 1e-3)

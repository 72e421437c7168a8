"""A belief as a loss to be minimised, which is how rankings and searches compare crystals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mfnb.beliefs.chain import Belief
from mfnb.core.arrays import Floats, Ints
from mfnb.core.contest import Field
from mfnb.core.mixtures import Mixture

_LIMIT_SHARE = 0.5  # of the doubt about a crystal, what a property that only decides a limit can remove


@dataclass(frozen=True)
class Objective:
    """One property at one level. Its loss is `factor * (value - best)`.

    No value lies under the `floor`, in the draws as in the tables. A crystal is out if its value is not in `interval`.
    """

    belief: Belief
    factor: float
    best: float
    floor: float = -np.inf
    interval: tuple[float, float] = (-np.inf, np.inf)

    @cached_property
    def mean(self) -> Floats:
        """(crystals,) the values as they are shown."""
        return np.maximum(self.belief.mean, self.floor)

    @property
    def loss(self) -> Floats:
        """(crystals,) the loss of `mean`."""
        return self.factor * (self.mean - self.best)

    @cached_property
    def marginals(self) -> Mixture:
        """Each crystal's deviation from `loss`."""
        return self.belief.marginals.scaled(self.factor)

    def feasibility(self) -> Floats:
        """(crystals,) the chance of a value in the interval."""
        low, high = self.interval
        if low <= self.floor and high == np.inf:
            return np.ones(len(self.mean))
        marginals = self.belief.marginals
        inside = marginals.chance_below(high - self.belief.mean) if high >= self.floor else np.zeros(len(self.mean))
        if low > self.floor:
            inside = np.maximum(inside - marginals.chance_below(low - self.belief.mean), 0)
        return np.where(self.belief.variance > 0, inside, (low <= self.mean) & (self.mean <= high))

    def share(self, explained: Floats, rows: Ints, doubt: Floats) -> Floats:
        """The share of the `doubt` about these rows' losses that goes with `explained` of this property's variance."""
        if self.factor:
            return np.asarray(self.factor**2 * explained / (doubt + 1e-300))
        return np.asarray(_LIMIT_SHARE * explained / (self.belief.variance[rows] + 1e-300))

    def draws(self, rows: Ints, count: int, rng: np.random.Generator, paired: bool = True) -> Floats:
        """(rows, count) joint losses, infinite where the limit is broken. `paired` is as in `Estimate.deviations`."""
        values = self.belief.deviations(rows, count, rng, paired)
        values += (self.belief.mean[rows, None] - self.best).astype(np.float32)
        np.maximum(values, np.float32(self.floor - self.best), out=values)
        low, high = (np.float32(bound - self.best) for bound in self.interval)
        broken = (values < low) | (values > high)
        values *= np.float32(self.factor)
        values[broken] = np.inf
        return values

    def field(self, eligible: Floats, rng: np.random.Generator) -> Field:
        """A contest by this loss alone, in which each crystal takes part with the chance `eligible` (crystals,)."""
        return Field(self.loss, self.marginals, eligible, partial(self.draws, rng=rng))

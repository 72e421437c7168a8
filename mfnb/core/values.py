"""The values of one level: some of them, or all."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.mixtures import Mixture


class Values(NamedTuple):
    """Values at distinct `rows` of a pool of `size` crystals, with standard errors (0 where exact)."""

    size: int
    rows: Ints
    values: Floats
    errors: Floats

    def subset(self, kept: Ints | Bools) -> Values:
        """The values at these places."""
        return Values(self.size, self.rows[kept], self.values[kept], self.errors[kept])

    def exact(self) -> Floats:
        """(size,) the values that have no error bar, NaN elsewhere."""
        known = np.full(self.size, np.nan)
        known[self.rows] = np.where(self.errors == 0, self.values, np.nan)
        return known


class Known:
    """A level whose value is known exactly for every crystal."""

    def __init__(self, values: Floats) -> None:
        self.known = values
        self.mean = values
        self.variance = np.zeros(len(values))
        self.marginals = Mixture.normal(self.variance)
        self.suspect = np.zeros(len(values), bool)

    def covariance(self, a: Ints, b: Ints) -> Floats:
        """Zeros (len(a), len(b))."""
        return np.zeros((len(a), len(b)))

    def deviations(self, rows: Ints, count: int, rng: np.random.Generator, paired: bool = False) -> Floats:
        """Zeros (len(rows), count)."""
        return np.zeros((len(rows), count), np.float32)

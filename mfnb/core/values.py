"""The values of one level: some of them, or all."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.designs import sample_rows
from mfnb.core.makeup import Makeup
from mfnb.core.mixtures import Mixture
from mfnb.core.scores import straight_line


class Values(NamedTuple):
    """Values at distinct `rows` of a pool of `size` crystals, with standard errors (0 where exact)."""

    size: int
    rows: Ints
    values: Floats
    errors: Floats
    mixture: Makeup | None = None  # where the pool holds several compositions

    @property
    def makeup(self) -> Makeup:
        """What the pool's values are made of."""
        return self.mixture or Makeup.uniform(self.size)

    def subset(self, kept: Ints | Bools) -> Values:
        """The values at these places."""
        return self._replace(rows=self.rows[kept], values=self.values[kept], errors=self.errors[kept])

    def spread_places(self, most: int) -> Ints:
        """The places of about `most` values, evenly spread, among which every composition has one."""
        return np.union1d(sample_rows(len(self.rows), most), self.makeup.first_of_each(self.rows))

    def line(self, below: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """At `rows`, the straight line through these values on the level `below` (size,), with an intercept for each
        species, and the half width of its 95 % interval."""
        counts = self.makeup.counts
        return straight_line(below[self.rows], self.values, below[rows], counts[self.rows], counts[rows])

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

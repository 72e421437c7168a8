"""What each value is made of, where crystals differ in composition and each species has its own zero."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints

_ROUNDING = 1e-8  # compositions are ratios of small whole numbers, so anything smaller is zero
_ALL = slice(None)


class Offsets(NamedTuple):
    """How much of each independent sum of the species' offsets every crystal's value holds."""

    measured: Floats  # (crystals, sums) those that some values fix
    unknown: Floats  # (crystals, sums) the others, which those values say nothing about


@dataclass(frozen=True, eq=False)
class Makeup:
    """A crystal's value holds `sizes` x `shares` of each species' offset."""

    groups: Ints  # (crystals,) each one's composition
    shares: Floats  # (compositions, species)
    sizes: Floats  # (crystals,) the amount of matter that a value is for; 1 is typical

    @classmethod
    def uniform(cls, count: int) -> Makeup:
        """For `count` crystals whose values share one zero."""
        return cls(groups=np.zeros(count, np.int64), shares=np.ones((1, 1)), sizes=np.ones(count))

    @classmethod
    def of_counts(cls, groups: Ints, counts: Floats, atoms: Floats) -> Makeup:
        """From the molecules (crystals, species) that each value is for, and the `atoms` (species,) in each molecule.

        Crystals without molecules, such as frameworks, share one more offset.
        """
        by_atoms = counts * atoms
        totals = by_atoms.sum(axis=1)
        has_molecules = totals > 0
        sizes = np.where(has_molecules, totals / np.median(totals[has_molecules]), 1.0)
        fractions = np.column_stack([by_atoms / np.where(has_molecules, totals, 1.0)[:, None], ~has_molecules])
        _, first, labels = np.unique(groups, return_index=True, return_inverse=True)
        return cls(groups=labels, shares=fractions[first][:, fractions.any(axis=0)], sizes=sizes)

    @property
    def is_mixed(self) -> bool:
        """Whether there are several compositions."""
        return len(self.shares) > 1

    @cached_property
    def counts(self) -> Floats:
        """(crystals, species) how much of each species' offset each value holds."""
        return np.asarray(self.shares[self.groups] * self.sizes[:, None])

    def offsets(self, rows: Ints) -> Offsets:
        """Split the offsets into those that values at `rows` fix, and the rest."""
        seen = self.shares[np.unique(self.groups[rows])]
        _, strengths, directions = np.linalg.svd(seen)
        fixed = np.count_nonzero(strengths > _ROUNDING)
        directions *= np.where(directions.sum(axis=1, keepdims=True) < 0, -1, 1)
        unknown = self.counts @ directions[fixed:].T
        unknown[np.abs(unknown) < _ROUNDING] = 0
        return Offsets(measured=self.counts @ directions[:fixed].T, unknown=unknown[:, unknown.any(axis=0)])

    def lacks_offset(self, rows: Ints) -> Bools:
        """(crystals,) whether values at `rows` leave the zero of a crystal's composition open."""
        return np.asarray(self.offsets(rows).unknown.any(axis=1))

    def species_part(self, values: Floats, rows: Ints | slice = _ALL) -> Floats:
        """(crystals,) the sum of offsets that comes nearest to each composition's median of `values` at `rows`."""
        present, medians = self._medians(values, rows)
        return np.asarray(self.counts @ np.linalg.lstsq(self.shares[present], medians, rcond=_ROUNDING)[0])

    def within(self, values: Floats, rows: Ints | slice = _ALL) -> Floats:
        """`values` at `rows`, per unit of size and less the median of their composition."""
        present, medians = self._medians(values, rows)
        return np.asarray(values / self.sizes[rows] - medians[present.searchsorted(self.groups[rows])])

    def _medians(self, values: Floats, rows: Ints | slice) -> tuple[Ints, Floats]:
        """The compositions that `rows` have, and the median value per unit of size in each."""
        groups = self.groups[rows]
        per_size = values / self.sizes[rows]
        present = np.unique(groups)
        return present, np.array([np.median(per_size[groups == group]) for group in present])

    def centred(self, features: Floats) -> Floats:
        """`features` (crystals, d) less the mean of each crystal's composition."""
        centred = features.copy()
        for group in range(len(self.shares)):
            if (own := self.groups == group).any():
                centred[own] -= features[own].mean(axis=0)
        return centred

    def first_of_each(self, rows: Ints) -> Ints:
        """The places in `rows` of the first crystal of each composition."""
        return np.unique(self.groups[rows], return_index=True)[1]

"""Each crystal's own distribution about its mean, as a finite mixture of normals that all crystals share.

A crystal's deviation is the sum of a few random numbers, each measured with one of the crystal's own rulers, such as
its standard deviation and its height above the bottom of the landscape. So the memory is linear in the crystals, and
the sum of two independent quantities is again of this kind.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import erf

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled, inlined
from mfnb.core.threads import blocks, thread_map

_Work = Callable[[Floats, Floats, Floats, Floats], Floats]  # of weights, centres, widths and an argument per crystal

_BLOCK = 1024  # crystals whose components are spelled out at once
_NEGLIGIBLE = 1e-9  # a component this rare does not happen even once among a million crystals
_RARE = 1e-4  # rarer components do not move an interval or a mean score
_WIDTH_STEP = 0.2  # components merge if the logarithms of their widths are this close,
_SHIFT_STEP = 0.8  # and their centres this many widths
_MOST_SCORED = 20  # components; a score takes their square in time, so more are merged
_SCORE_COARSENESS = 3.0
_FAR = 7.0  # standard deviations beyond which a normal holds under 1e-11
_STEPS = 60  # of the search for a quantile; bisection alone would need no more
_TOLERANCE = 1e-5  # of a quantile, in probability; the last Newton step squares it


@dataclass(frozen=True, eq=False)
class Mixture:
    """With chance `weights[k]`, crystal i deviates by `rulers[i] @ x`, where x ~ N(`shifts[k]`, `covariances[k]`)."""

    weights: Floats  # (components,)
    shifts: Floats  # (components, rulers)
    covariances: Floats  # (components, rulers, rulers)
    rulers: Floats  # (crystals, rulers), from zero up

    @classmethod
    def normal(cls, sd: Floats) -> Mixture:
        """Normal deviations with these standard deviations (crystals,). Zero is certainty."""
        return cls(weights=np.ones(1), shifts=np.zeros((1, 1)), covariances=np.ones((1, 1, 1)), rulers=sd[:, None])

    def at(self, rows: Ints | slice) -> Mixture:
        """The distributions of these crystals."""
        return replace(self, rulers=self.rulers[rows])

    def scaled(self, factor: Floats | float) -> Mixture:
        """The deviations times a number, or times one for each crystal, all of one sign."""
        shifts = -self.shifts if np.any(np.less(factor, 0)) else self.shifts
        return replace(self, shifts=shifts, rulers=self.rulers * np.abs(np.reshape(factor, (-1, 1))))

    def plus(self, other: Mixture) -> Mixture:
        """The sum of two independent deviations."""
        if not other.rulers.any():
            return self
        if not self.rulers.any():
            return other
        mine, theirs = np.indices((len(self.weights), len(other.weights))).reshape(2, -1)
        split = self.rulers.shape[1]
        rulers = np.hstack([self.rulers, other.rulers])
        covariances = np.zeros((len(mine), rulers.shape[1], rulers.shape[1]))
        covariances[:, :split, :split] = self.covariances[mine]
        covariances[:, split:, split:] = other.covariances[theirs]
        shifts = np.hstack([self.shifts[mine], other.shifts[theirs]])
        return Mixture(self.weights[mine] * other.weights[theirs], shifts, covariances, rulers).merged()

    def merged(self, coarseness: float = 1.0) -> Mixture:
        """Fewer components, with the same mean and variance: those that a typical crystal cannot tell apart are one."""
        kept = self._without(_NEGLIGIBLE)
        typical = np.sqrt(np.sum(self.rulers**2, axis=0) / np.maximum(np.count_nonzero(self.rulers, axis=0), 1))
        centres, widths = kept._spelled_out(typical[None])
        width_bins = np.round(np.log(widths[0] + 1e-300) / (coarseness * _WIDTH_STEP))
        shift_bins = np.round(centres[0] / (coarseness * _SHIFT_STEP * np.exp(coarseness * _WIDTH_STEP * width_bins)))
        _, bins = np.unique(width_bins + 1j * shift_bins, return_inverse=True)

        shares = np.zeros((bins.max() + 1, len(bins)))
        shares[bins, np.arange(len(bins))] = kept.weights
        weights = shares.sum(axis=1)
        shares /= weights[:, None]
        shifts = shares @ kept.shifts
        offsets = kept.shifts - shifts[bins]
        covariances = np.tensordot(shares, kept.covariances + offsets[:, :, None] * offsets[:, None, :], axes=1)
        return Mixture(weights, shifts, covariances, self.rulers)

    def _without(self, rarest: float) -> Mixture:
        kept = self.weights >= rarest
        weights = self.weights[kept] / self.weights[kept].sum()
        return Mixture(weights, self.shifts[kept], self.covariances[kept], self.rulers)

    def _spelled_out(self, rulers: Floats) -> tuple[Floats, Floats]:
        """The centre and the width (crystals, components) of each component, for crystals with these rulers."""
        products = (rulers[:, :, None] * rulers[:, None, :]).reshape(len(rulers), -1)
        variances = products @ self.covariances.reshape(len(self.weights), -1).T
        return rulers @ self.shifts.T, np.sqrt(np.maximum(variances, 0))

    def _in_blocks(self, work: _Work, argument: Floats | float) -> Floats:
        """(crystals,) `work` on each crystal's components and its own `argument`."""
        arguments = np.broadcast_to(argument, len(self.rulers)).astype(float)

        def block_result(block: slice) -> Floats:
            centres, widths = self._spelled_out(self.rulers[block])
            return work(self.weights, centres, widths, arguments[block])

        return np.concatenate([np.empty(0), *thread_map(block_result, blocks(len(arguments), _BLOCK), "Predicting")])

    @property
    def variance(self) -> Floats:
        """(crystals,) the mean square of the deviation."""
        second_moment = np.tensordot(self.weights, self.covariances, axes=1)
        second_moment += self.shifts.T @ (self.weights[:, None] * self.shifts)
        return np.maximum(np.einsum("ij,ij->i", self.rulers @ second_moment, self.rulers), 0)

    def chance_below(self, gaps: Floats | float) -> Floats:
        """(crystals,) the probability that each deviation is less than its gap; one half at a certain tie."""
        return self._in_blocks(_chances_below, gaps)

    def quantile(self, chance: float) -> Floats:
        """(crystals,) the deviation that has this probability below it."""
        common = self._without(_RARE / len(self.weights))
        if self.rulers.shape[1] == 1:  # then all crystals have one shape
            unit = replace(common, rulers=np.ones((1, 1)))
            return np.asarray(self.rulers[:, 0] * unit._in_blocks(_quantiles, chance))
        return common._in_blocks(_quantiles, chance)

    def mean_error(self, errors: Floats | float = 0.0) -> Floats:
        """(crystals,) the mean distance of each deviation from a number, by default from zero."""
        return self._without(_RARE / len(self.weights))._in_blocks(_mean_distances, errors)

    def crps(self, errors: Floats) -> Floats:
        """(crystals,) the continuous ranked probability score of each true deviation. It is |error| if certain."""
        common = self._without(_RARE / len(self.weights))
        if len(common.weights) > _MOST_SCORED:
            common = common.merged(_SCORE_COARSENESS)
        return common._in_blocks(_crps, errors)


def _mean_size(centres: Floats, widths: Floats) -> Floats:
    """The mean absolute value of normal numbers."""
    z = centres / np.maximum(widths, 1e-100)
    return np.asarray(widths * np.sqrt(2 / np.pi) * np.exp(-0.5 * z**2) + centres * erf(z / np.sqrt(2)))


def _mean_distances(weights: Floats, centres: Floats, widths: Floats, errors: Floats) -> Floats:
    return np.asarray(_mean_size(centres - errors[:, None], widths) @ weights)


def _crps(weights: Floats, centres: Floats, widths: Floats, errors: Floats) -> Floats:
    """The mean distance from the truth, less half of that between two draws."""
    between = np.zeros(len(errors))
    for k, weight in enumerate(weights):
        between += weight * _mean_size(centres - centres[:, [k]], np.hypot(widths, widths[:, [k]])) @ weights
    return np.asarray(_mean_distances(weights, centres, widths, errors) - between / 2)


@inlined
def _normal_chance_below(gap: float, width: float) -> float:
    if gap == 0:
        return 0.5
    if abs(gap) >= _FAR * width:
        return 1.0 if gap > 0 else 0.0
    return 0.5 * math.erfc(-gap / (width * math.sqrt(2)))


@compiled
def _chances_below(weights: Floats, centres: Floats, widths: Floats, gaps: Floats) -> Floats:
    chances = np.zeros(len(gaps))
    for i in range(len(gaps)):
        for k in range(len(weights)):
            chances[i] += weights[k] * _normal_chance_below(gaps[i] - centres[i, k], widths[i, k])
    return np.minimum(chances, 1.0)


@compiled
def _quantiles(weights: Floats, centres: Floats, widths: Floats, chances: Floats) -> Floats:
    """Newton's method, which falls back on bisection. Each crystal starts from the answer for the one before."""
    found = np.zeros(len(chances))
    in_sds = 0.0
    for i in range(len(chances)):
        sd = math.sqrt(np.sum(weights * (centres[i] ** 2 + widths[i] ** 2)))
        if sd == 0:
            continue
        high = sd / math.sqrt(min(chances[i], 1 - chances[i]))  # Chebyshev's bound
        low = -high
        gap = in_sds * sd
        for _ in range(_STEPS):
            excess = -chances[i]
            density = 0.0
            for k in range(len(weights)):
                excess += weights[k] * _normal_chance_below(gap - centres[i, k], widths[i, k])
                if abs(gap - centres[i, k]) < _FAR * widths[i, k]:
                    z = (gap - centres[i, k]) / widths[i, k]
                    density += weights[k] * math.exp(-0.5 * z * z) / (widths[i, k] * math.sqrt(2 * math.pi))
            if excess > 0:
                high = gap
            else:
                low = gap
            newton = gap - excess / (density + 1e-300)
            gap = newton if low <= newton <= high else (low + high) / 2
            if abs(excess) < _TOLERANCE and gap == newton:
                break
        found[i] = gap
        in_sds = gap / sd
    return found

"""How high each crystal stands above the floor of its landscape. Lower is better throughout."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.posterior import Posterior

_MARGIN = 0.5  # the floor lies this many typical misses under the lowest crystal that is known or in sight
_LOWEST = 20  # crystals whose standard deviations make the typical miss near the bottom
_HEAVY_TAIL = 8  # sds; where crystals jump at all, a smaller miss either way is no sign of a mistake
_HIGHEST_SHARE = 0.99  # heights are capped at this quantile, since failed minimisations can lie absurdly high
_FARTHEST = 2.5  # standard deviations of the landscape, beyond which the spread stops growing
_MISSES_IN_SPREAD = 3  # a landscape counts as at least this many typical misses wide


class Relief(NamedTuple):
    """The heights are those of predictions, also for a crystal that has a value."""

    heights: Floats  # (crystals,)
    spread: float  # the standard deviation of the values over the landscape
    credible: Bools  # (n,) whether each training value that the process discounts may well be true

    def standing_beside(self, rows: Ints) -> Floats:
        """(crystals,) by how many standard deviations of the landscape each lies above the mean of these rows."""
        return np.clip((self.heights - self.heights[rows].mean()) / self.spread, -_FARTHEST, _FARTHEST)


def relief_of(posterior: Posterior, sign: int, groups: Ints | None, unsound: Bools, reach: float) -> Relief:
    """Find the floor of each group of crystals.

    Args:
        posterior: The level's Gaussian process.
        sign: What makes lower better.
        groups: (crystals,) the group of each, or None if all are one.
        unsound: (crystals,) whether a prediction rests on a suspect value, and so must not set a floor.
        reach: How far under the bottom a value can lie and be a find, in standard deviations of the landscape.
            It is minus infinity where crystals do not jump.
    """
    rows = posterior.training.rows
    groups = np.zeros(len(unsound), np.int64) if groups is None else groups
    values = sign * posterior.values
    losses = sign * posterior.mean
    sds = np.sqrt(posterior.variance - posterior.offset_variance)
    if len(rows) > 2:
        expected = posterior.left_out()
        losses[rows] = sign * expected.mean
        sds[rows] = np.sqrt(expected.variance)

    in_sight = np.where(unsound, np.inf, losses - sds)
    in_sight[rows] = np.where(posterior.suspect | unsound[rows], np.inf, values)
    bottoms = np.minimum(_lowest_by_group(in_sight, groups), _highest_by_group(losses, groups))
    above = losses - bottoms[groups]
    above = np.clip(above, 0, np.quantile(above, _HIGHEST_SHARE))
    miss = float(np.median(sds[np.argsort(above)[:_LOWEST]]))
    spread = float(np.sqrt(above.var() + np.median(sds) ** 2)) or 1.0

    depths = bottoms[groups[rows]] - values
    is_find = (values < losses[rows]) & (depths < reach * max(spread, _MISSES_IN_SPREAD * miss))
    is_in_tail = (np.abs(values - losses[rows]) < _HEAVY_TAIL * sds[rows]) & (reach > -np.inf)
    credible = posterior.suspect & (is_find | is_in_tail)
    deepest = np.zeros(len(bottoms))
    np.maximum.at(deepest, groups[rows[credible]], depths[credible])
    return Relief(heights=above + deepest[groups] + _MARGIN * miss, spread=spread, credible=credible)


def _lowest_by_group(values: Floats, groups: Ints) -> Floats:
    lowest = np.full(groups.max() + 1, np.inf)
    np.minimum.at(lowest, groups, values)
    return lowest


def _highest_by_group(values: Floats, groups: Ints) -> Floats:
    return -_lowest_by_group(-values, groups)

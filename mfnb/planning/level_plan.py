"""A design's picks at one level, and the variance that they leave."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mfnb.beliefs.chain import Chain
from mfnb.core import designs
from mfnb.core.arrays import Bools, Floats
from mfnb.core.estimate import Estimate

_WORKING_SET = 2000  # crystals that stand for a larger landscape
_GREEDY_PICKS = 1200  # per level; later picks matter little, and are random
_JITTER = 0.1  # log-sd of a random preference, so that each seed gives its own near-best design
_UNKNOWN_INTERCEPT = 4  # in typical variances: what a level without values is unsure of for all crystals alike
_TINY = 1e-30  # keeps a sum of weights from being zero


class Pick(NamedTuple):
    """A crystal, and the fall in the landscape's mean variance that its value brings."""

    row: int
    gain: float


class LevelPlan:
    """The picks at one level, and the mean variance that they leave of what this level adds to the one below.

    `allowed` and `weights` are (crystals,): which may be picked, and how much each one's error matters.
    """

    def __init__(self, chain: Chain, level: str, allowed: Bools, weights: Floats, rng: np.random.Generator) -> None:
        self.level = level
        self.cost = chain.property.levels[level].cost
        self.picks: list[int] = []
        self.covered = chain.covered(level)
        self.open = allowed & chain.available(level)
        self._chain = chain
        self._makeup = chain.data[level].makeup
        self._rng = rng
        self._weights = weights / weights.sum()
        self._uncovered_weight = float(self._weights[~self.covered].sum())
        self._weights_now = self._weights * ~chain.computed[level]
        has_offset = ~chain.data[level].makeup.lacks_offset(chain.data[level].rows)
        if self._weights_now @ has_offset:  # the first picks will settle the others' offsets
            self._weights_now *= has_offset
        self._priority = self._weights / rng.random(len(weights))
        self._spare: Iterator[int] = iter(())
        self._reducer: designs.VarianceReducer | None = None
        self._best: Pick | None = None

    @property
    def estimate(self) -> Estimate:
        """What is believed of the level before any of the picks is computed."""
        belief = self._chain.fitted(self._chain.planned_path(self.level))
        assert isinstance(belief, Estimate)
        return belief

    def mean_now(self, by_crystal: Floats) -> float:
        """The weighted mean of some numbers (crystals,) over the crystals that have no value yet."""
        return float(self._weights_now @ by_crystal / max(self._weights_now.sum(), _TINY))

    @property
    def share_now(self) -> float:
        """The weight of the crystals that have no value yet."""
        return float(self._weights_now.sum())

    def prepare(self) -> designs.VarianceReducer:
        """Build the covariance of the working set from the crystals that are open now."""
        if self._reducer:
            return self._reducer
        chain = self._chain
        order = np.argsort(-self._priority)
        order = order[~chain.computed[self.level][order]]
        sampled = order[:_WORKING_SET]
        likeliest_picks = order[self.open[order]][: _WORKING_SET // 2]
        on_their_way = order[self.covered[order]][:_GREEDY_PICKS]
        of_each_composition = order[self.open[order]][self._makeup.first_of_each(order[self.open[order]])]
        self._rows = np.unique(np.concatenate([sampled, likeliest_picks, on_their_way, of_each_composition]))
        # Priority sampling: a crystal stands for others up to the first priority that is left out.
        floor = self._priority[order[_WORKING_SET]] if len(order) > _WORKING_SET else 0
        weights = np.isin(self._rows, sampled) * np.maximum(self._weights[self._rows], floor) + _TINY

        covariance = replace(self.estimate.posterior, carried=0.0, offset_sd=0.0).covariance(self._rows, self._rows)
        unknown = self._makeup.offsets(chain.data[self.level].rows).unknown[self._rows]
        if unknown.size:
            covariance += _UNKNOWN_INTERCEPT * covariance.diagonal().mean() * unknown @ unknown.T
        self._share = float(weights.sum())
        stands_for = self._share / (self._weights[sampled].sum() + _TINY)
        self._reducer = designs.VarianceReducer(covariance, weights, stands_for)
        self._preference = np.exp(_JITTER * self._rng.standard_normal(len(self._rows)))
        self.restart()
        for place in np.flatnonzero(self.covered[self._rows])[:_GREEDY_PICKS]:
            self._reducer.take(place)
        return self._reducer

    def restart(self) -> None:
        """Look at all crystals afresh, after more have been opened."""
        self._spare = iter(np.argsort(-self._priority).tolist())
        self._best = None

    @property
    def variance(self) -> float:
        """The weighted mean over the landscape, counting computed crystals as zero."""
        return 0.0 if self.covered.all() else self.prepare().variance * max(self._uncovered_weight, 0)

    def best(self) -> Pick | None:
        """The most useful open crystal."""
        if self._best and self.open[self._best.row]:
            return self._best
        if self._reducer is None and not self.open.any():
            return None
        reducer = self.prepare()
        if len(self.picks) < _GREEDY_PICKS and (candidates := self.open[self._rows]).any():
            if self._makeup.is_mixed:  # a species without a value comes first
                lacking = candidates & self._makeup.lacks_offset(np.flatnonzero(self.covered))[self._rows]
                candidates = lacking if lacking.any() else candidates
            gains = reducer.gains() * self._share
            place = int(np.where(candidates, gains * self._preference, -1).argmax())
            self._best = Pick(int(self._rows[place]), float(gains[place]))
        else:
            row = next((row for row in self._spare if self.open[row]), None)
            self._best = None if row is None else Pick(row, reducer.variance * float(self._weights[row]))
        return self._best

    def take(self, row: int) -> None:
        """Plan this crystal."""
        if self._reducer and len(self.picks) < _GREEDY_PICKS:
            place = min(int(self._rows.searchsorted(row)), len(self._rows) - 1)
            if self._rows[place] == row:
                self._reducer.take(place)
                self._best = None
        self.picks.append(row)
        self.covered[row] = True
        self.open[row] = False
        self._uncovered_weight -= self._weights[row]

"""What a search is after, and each crystal's chance of being it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from mfnb.core import ranks, scores
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.kernels import EXACT_DRAWS
from mfnb.errors import InputError
from mfnb.names import chance_text
from mfnb.study.model import Belief, Model

DRAWS = 2000
SCALING_SEEDS = 20  # the published search scales each objective by its first values
_NEGLIGIBLE = 2e-3
_MOST_CONTENDERS = EXACT_DRAWS - 300


@dataclass(frozen=True)
class Limit:
    """Bounds on a property or a table column: `within` this distance of its best value, `at_least`, `at_most`."""

    within: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.within, self.at_least, self.at_most) if bound is not None]
        if not bounds or not np.isfinite(bounds).all() or (self.within or 0) < 0:
            raise InputError("A limit needs a finite `within` (from 0 up), `at_least` or `at_most`.")

    def interval(self, values: Floats, sign: int = 1) -> tuple[float, float]:
        """The lowest and highest value allowed, given every crystal's value and the sign that makes low best."""
        low = -np.inf if self.at_least is None else self.at_least
        high = np.inf if self.at_most is None else self.at_most
        if self.within is not None and sign > 0:
            high = min(high, np.nanmin(values) + self.within)
        elif self.within is not None:
            low = max(low, np.nanmax(values) - self.within)
        return low, high


@dataclass(frozen=True)
class Goal:
    """The `top` crystals by weighted score, or the Pareto front, or those that beat the rows `rivals`."""

    top: int
    weights: Mapping[str, float]
    limits: Mapping[str, Limit] = field(default_factory=dict)
    pareto: bool = False
    rivals: Ints | None = None


@dataclass(frozen=True)
class _Objective:
    """One property at its top level. Its loss is `factor * (value - best)`: zero at best, its weight at worst."""

    posterior: Belief
    factor: float
    best: float
    interval: tuple[float, float]

    @property
    def loss(self) -> Floats:
        return self.factor * (self.posterior.mean - self.best)

    @property
    def variance(self) -> Floats:
        return self.factor**2 * self.posterior.variance

    def feasibility(self) -> Floats:
        sd, mean, (low, high) = np.sqrt(self.posterior.variance), self.posterior.mean, self.interval
        if not np.isfinite([low, high]).any():
            return np.ones(len(mean))
        below = [scores.chance_below(bound - mean, sd, self.posterior.dof) for bound in (low, high)]
        return np.where(sd > 0, below[1] - below[0], (low <= mean) & (mean <= high))

    def share(self, explained: Floats, rows: Ints, doubt: Floats) -> Floats:
        """The share of the doubt about these rows that goes with `explained` of this property's variance."""
        if self.factor:
            return np.asarray(self.factor**2 * explained / (doubt + 1e-300))
        return np.asarray(0.5 * explained / (self.posterior.variance[rows] + 1e-300))  # it only decides a limit

    def draws(self, rows: Ints, count: int, rng: np.random.Generator, mirrored: bool) -> Floats:
        """(rows, count) losses, infinite where the limit is broken. `mirrored` draws come in opposite pairs."""
        values = self.posterior.deviations(rows, count // 2 if mirrored else count, rng)
        values = np.hstack([values, -values]) if mirrored else values
        values += (self.posterior.mean[rows, None] - self.best).astype(np.float32)
        low, high = (np.float32(bound - self.best) for bound in self.interval)
        broken = (values < low) | (values > high)
        values *= np.float32(self.factor)
        values[broken] = np.inf
        return values


class Outlook:
    """Where a search stands. `table` gives the crystals' chances, and `confidence` tells when to stop."""

    def __init__(
        self,
        ids: pd.Index,
        models: dict[str, Model],
        goal: Goal,
        allowed: Bools,
        rng: np.random.Generator,
        scale_on_seeds: bool = False,
    ) -> None:
        self.ids, self.models, self.goal, self.allowed, self.rng = ids, models, goal, allowed, rng
        self.objectives = {name: self._objective(name, scale_on_seeds) for name in models}
        scored = [objective for objective in self.objectives.values() if objective.factor]
        self._losses = np.array([objective.loss for objective in scored])
        self._variances = np.array([objective.variance for objective in scored])
        self.loss, self.variance = self._losses.sum(axis=0), self._variances.sum(axis=0)
        self.dof = min(objective.posterior.dof for objective in scored)
        self.feasibility = allowed * np.prod([item.feasibility() for item in self.objectives.values()], axis=0)
        if not self.feasibility.any():
            raise InputError("No crystal can meet the limits. Widen them.")

    def _objective(self, name: str, scale_on_seeds: bool) -> _Objective:
        model = self.models[name]
        sign, posterior = model.property.sign, model.posterior(model.property.top, planning=True)
        span = float(np.ptp(posterior.mean))
        if scale_on_seeds and model.open_levels and model.observed:
            span = float(np.ptp(model.data[model.observed[-1]].values[:SCALING_SEEDS]))
        span = span or float(np.sqrt(posterior.variance.max())) or 1.0
        limit = self.goal.limits.get(name)
        interval = limit.interval(posterior.mean, sign) if limit else (-np.inf, np.inf)
        best = sign * float((sign * posterior.mean).min())
        return _Objective(posterior, sign * self.goal.weights[name] / span, best, interval)

    @cached_property
    def leaders(self) -> Ints:
        """The rows that meet the goal if every mean is right, best first."""
        likely = self.feasibility >= min(0.5, self.feasibility.max())
        order = np.argsort(self.loss, kind="stable")
        order = order[likely[order]]
        if self.goal.pareto:
            return order[ranks.pareto_fronts(np.ascontiguousarray(self._losses[:, order, None], np.float32))[:, 0]]
        if self.goal.rivals is not None:
            return order[self.loss[order] < self.loss[self.goal.rivals].min()]
        return order[: self.goal.top]

    @cached_property
    def _bar(self) -> int:
        """The row that a crystal must pass."""
        rivals = self.goal.rivals
        return int(self.leaders[-1] if rivals is None else rivals[self.loss[rivals].argmin()])

    def _rough_chance(self, bar: float, bar_variance: float) -> Floats:
        """(crystals,) each one's chance from its own mean and variance alone."""
        if not self.goal.pareto:
            gap = scores.chance_below(bar - self.loss, np.sqrt(self.variance + bar_variance), self.dof)
            return np.asarray(gap * self.feasibility)
        sd, standing = np.sqrt(self._variances) + 1e-12, np.full(len(self.loss), np.inf)
        for leader in self.leaders[:: len(self.leaders) // 100 + 1]:
            standing = np.minimum(standing, ((self._losses[:, leader, None] - self._losses) / sd).max(axis=0))
        return np.asarray(scores.chance_below(standing, np.ones(1), self.dof) * self.feasibility)

    def draws(self, rows: Ints, count: int, mirrored: bool = False) -> Floats:
        """(scored objectives, rows, count) joint draws of the losses, infinite where a limit is broken."""
        parts = [(item.factor, item.draws(rows, count, self.rng, mirrored)) for item in self.objectives.values()]
        scored = np.array([part for factor, part in parts if factor])
        for factor, part in parts:
            if not factor:
                scored[0] += part
        return scored

    @cached_property
    def _tally(self) -> tuple[Floats, float, float]:
        """Each crystal's chance, the confidence, and the variance of the bar that a crystal must pass."""
        goal, leaders = self.goal, self.leaders
        rough = self._rough_chance(self.loss[self._bar], self.variance[self._bar])
        first = np.concatenate([leaders, goal.rivals if goal.rivals is not None else leaders[:0]])
        likeliest = np.argsort(-rough, kind="stable")
        beyond = np.cumsum(rough[likeliest[::-1]])  # the chance held by each tail of the list
        likeliest = likeliest[: min(np.count_nonzero(beyond > _NEGLIGIBLE * beyond[-1]), _MOST_CONTENDERS)]
        rows = pd.unique(np.concatenate([first, likeliest]))
        draws, bar_variance = self.draws(rows, DRAWS, mirrored=True), 0.0
        totals, expected = draws.sum(axis=0), np.arange(len(rows))[:, None] < len(leaders)
        if goal.pareto:
            winners = ranks.pareto_fronts(draws)
            counts, settled = winners.sum(axis=1), ~(winners & ~expected).any(axis=0)
        else:
            if goal.rivals is None:
                counts, bars = ranks.top_counts(totals, goal.top)
                settled = ranks.leads(totals, np.arange(len(leaders)))
            else:
                bars = totals[np.isin(rows, goal.rivals)].min(axis=0)
                winners = totals < bars
                counts, settled = winners.sum(axis=1), (winners == expected).all(axis=0)
            if (finite := bars[np.isfinite(bars)]).size:
                bar_variance = float(finite.var())
                rough = self._rough_chance(float(finite.mean()), bar_variance)
        # Rare wins are too few to count, so the smooth estimate stands in for them.
        wins = np.zeros(len(rough))
        wins[rows] = counts
        smooth = rough * (wins + 2) / (rough * DRAWS + 2)
        chance = np.where(wins >= 10, wins / DRAWS, np.minimum(smooth, 10 / DRAWS))
        return np.where(self.variance > 0, chance, wins / DRAWS), float(settled.mean()), bar_variance

    @property
    def chance(self) -> Floats:
        """(crystals,) the probability of being among the crystals sought."""
        return self._tally[0]

    @property
    def confidence(self) -> float:
        """The probability that the present leaders are the true ones; for a front, that it lacks no crystal."""
        return self._tally[1]

    @property
    def doubt(self) -> Floats:
        """(crystals,) the variance of each crystal's distance from the bar."""
        return np.asarray(self.variance + self._tally[2])

    @cached_property
    def computed(self) -> Bools:
        """(crystals,) whether every property is known at its top level."""
        return np.all([model.computed[model.property.top] for model in self.models.values()], axis=0)

    @property
    def lacking(self) -> list[str]:
        """The ids of the leaders, and of the crystals to beat, that lack a top-level value."""
        rows = self.leaders if self.goal.rivals is None else np.concatenate([self.leaders, self.goal.rivals])
        return list(self.ids[rows[~self.computed[rows]]])

    def settled(self, confidence: float = 0.95) -> bool:
        """The signal to stop: the leaders are computed, and they are the true ones with at least this probability."""
        return not self.lacking and self.confidence >= confidence

    @cached_property
    def table(self) -> pd.DataFrame:
        """Indexed by id, leaders first: each property's mean and sd, score, chance, leader, computed.

        The score sums the weighted properties, each scaled from 0 at its worst mean to 1 at its best.
        """
        columns: dict[str, Floats] = {}
        for name, objective in self.objectives.items():
            floor = self.models[name].floor(self.models[name].property.top)
            columns |= {
                name: np.maximum(objective.posterior.mean, floor),
                f"{name} sd": np.sqrt(objective.posterior.variance),
            }
        leader = np.isin(np.arange(len(self.ids)), self.leaders)
        score = sum(self.goal.weights.values()) - self.loss
        columns |= {"score": score, "chance": self.chance, "leader": leader, "computed": self.computed}
        return pd.DataFrame(columns, self.ids).iloc[np.lexsort((self.loss, self.feasibility < 0.5, ~leader))]

    def __str__(self) -> str:
        count, goal = len(self.leaders), self.goal
        if goal.pareto:
            claim = f"no other crystal is on the front of {count}"
        elif goal.rivals is not None:
            claim = f"just these {count} crystals beat the known form" if count else "nothing beats the known form"
        else:
            claim = "the leader is the true best" if count == 1 else f"the leading {count} are the true top {count}"
        lacking = len(self.lacking)
        advice = (
            "You can stop." if self.settled() else f"Leaders that lack a top-level value: {lacking}." * bool(lacking)
        )
        return f"The chance that {claim} is {chance_text(self.confidence, self.variance.any())}. {advice}".strip()

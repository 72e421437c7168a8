"""Where a search stands: each crystal's chance of being what it is after."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mfnb.beliefs.chain import Belief
from mfnb.core import ranks, scores
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.kernels import EXACT_DRAWS
from mfnb.errors import InputError
from mfnb.names import chance_text, listed
from mfnb.planning.goal import Target

DRAWS = 2000  # a confidence of 95 % is then known to half a per cent
SCALING_SEEDS = 20  # the published search scales each objective by its first values
_NEGLIGIBLE = 2e-3  # the share of all chance that may be left out of the draws
_MOST_CONTENDERS = EXACT_DRAWS - 300  # leaves room for the training values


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

    def __init__(self, target: Target, rng: np.random.Generator, scale_on_seeds: bool = False) -> None:
        self.target = target
        self.chains = target.chains
        self.ids = target.pool.ids
        self.rng = rng
        self.objectives = {name: self._objective(name, scale_on_seeds) for name in self.chains}
        scored = [objective for objective in self.objectives.values() if objective.factor]
        self._losses = np.array([objective.loss for objective in scored])
        self._variances = np.array([objective.variance for objective in scored])
        self.loss = self._losses.sum(axis=0)
        self.variance = self._variances.sum(axis=0)
        self.dof = min(objective.posterior.dof for objective in scored)
        self.feasibility = target.allowed * np.prod([one.feasibility() for one in self.objectives.values()], axis=0)
        if not self.feasibility.any():
            raise InputError("No crystal can meet the limits. Widen them.")

    def _objective(self, name: str, scale_on_seeds: bool) -> _Objective:
        chain = self.chains[name]
        sign = chain.property.sign
        posterior = chain.belief(chain.property.top)
        means = posterior.mean[self.target.compared]
        span = float(np.ptp(means))
        if scale_on_seeds and chain.open_levels and chain.observed:
            span = float(np.ptp(chain.data[chain.observed[-1]].values[:SCALING_SEEDS]))
        span = span or float(np.sqrt(posterior.variance.max())) or 1.0
        limit = self.target.limits.get(name)
        interval = limit.interval(means, sign) if limit else (-np.inf, np.inf)
        best = sign * float((sign * means).min())
        return _Objective(posterior, sign * self.target.weights[name] / span, best, interval)

    @cached_property
    def leaders(self) -> Ints:
        """The rows that meet the goal if every mean is right, best first."""
        likely = self.feasibility >= min(0.5, self.feasibility.max())
        order = np.argsort(self.loss, kind="stable")
        order = order[likely[order]]
        if self.target.pareto:
            return order[ranks.pareto_fronts(np.ascontiguousarray(self._losses[:, order, None], np.float32))[:, 0]]
        if self.target.rivals is not None:
            return order[self.loss[order] < self.loss[self.target.rivals].min()]
        return order[: self.target.top]

    @cached_property
    def _bar(self) -> int:
        """The row that a crystal must pass."""
        rivals = self.target.rivals
        return int(self.leaders[-1] if rivals is None else rivals[self.loss[rivals].argmin()])

    def _rough_chance(self, bar: float, bar_variance: float) -> Floats:
        """(crystals,) each one's chance from its own mean and variance alone."""
        if not self.target.pareto:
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
        goal = self.target
        leaders = self.leaders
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
        return np.all([chain.computed[chain.property.top] for chain in self.chains.values()], axis=0)

    @property
    def lacking(self) -> list[str]:
        """The ids of the leaders, and of the crystals to beat, that lack a top-level value."""
        rows = self.leaders if self.target.rivals is None else np.concatenate([self.leaders, self.target.rivals])
        return list(self.ids[rows[~self.computed[rows]]])

    @property
    def undecided(self) -> list[str]:
        """The ids of the crystals that are kept out of the ranking until the user accepts or withdraws a value."""
        return list(self.ids[self.target.held])

    def settled(self, confidence: float = 0.95) -> bool:
        """The signal to stop: the leaders are computed, no flagged value awaits a decision, and the leaders are the
        true ones with at least the probability `confidence`."""
        return not self.lacking and not self.undecided and self.confidence >= confidence

    @cached_property
    def table(self) -> pd.DataFrame:
        """Indexed by id, leaders first: each property's mean and sd, score, chance, leader, computed.

        The score sums the weighted properties, each scaled from 0 at its worst mean to 1 at its best.
        """
        columns: dict[str, Floats] = {}
        for name, objective in self.objectives.items():
            floor = self.chains[name].floor(self.chains[name].property.top)
            columns |= {
                name: np.maximum(objective.posterior.mean, floor),
                f"{name} sd": np.sqrt(objective.posterior.variance),
            }
        leader = np.isin(np.arange(len(self.ids)), self.leaders)
        score = sum(self.target.weights.values()) - self.loss
        pool = self.target.pool
        columns |= {"score": score, "chance": self.chance[pool.standing], "leader": leader, "computed": self.computed}
        if pool.landscape.crystals:
            columns["packing"] = self.ids[pool.standing]
        order = np.lexsort((self.loss, self.feasibility < 0.5, ~leader, ~pool.stands))
        return pd.DataFrame(columns, self.ids).iloc[order]

    def __str__(self) -> str:
        count = len(self.leaders)
        goal = self.target
        if goal.pareto:
            claim = f"no other crystal is on the front of {count}"
        elif goal.rivals is not None:
            claim = f"just these {count} crystals beat the known form" if count else "nothing beats the known form"
        else:
            claim = "the leader is the true best" if count == 1 else f"the leading {count} are the true top {count}"
        sentences = [f"The chance that {claim} is {chance_text(self.confidence, self.variance.any())}."]
        if self.settled():
            sentences.append("You can stop.")
        if self.lacking:
            sentences.append(f"Leaders that lack a top-level value: {len(self.lacking)}.")
        if self.undecided:
            sentences.append(f"Accept or withdraw the flagged value of {listed(self.undecided)}.")
        return " ".join(sentences)

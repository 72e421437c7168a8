"""Training designs: which crystals to compute at which level so that the whole landscape is predicted well."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mfnb.core import designs, scores
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.autoregressive import Posterior
from mfnb.core.progress import report
from mfnb.core.threads import serial_blas
from mfnb.errors import InputError, require_count
from mfnb.study.model import Model

METHODS = ("variance", "maximin", "random")
_WORKING_SET = 2000  # crystals that stand for a larger landscape
_GREEDY_PICKS = 1200  # per level; later picks matter little, and are random
_JITTER = 0.1  # log-sd of a random preference, so that each seed gives its own near-best design


class LevelPlan:
    """The picks at one level, and the mean variance that they leave of what this level adds to the one below."""

    def __init__(self, model: Model, level: str, allowed: Bools, weights: Floats, rng: np.random.Generator) -> None:
        self.level, self.cost, self.picks = level, model.property.levels[level], list[int]()
        self.covered = model.computed[level] | model.pending[level]
        self.open = allowed & model.available(level)
        self.weights = weights / weights.sum()
        self.unknown = float(self.weights[~self.covered].sum())
        self._model, self._rng = model, rng
        self._priority = self.weights / rng.random(len(weights))
        self._spare: Iterator[int] = iter(())
        self._reducer: designs.VarianceReducer | None = None
        self._best: tuple[int, float] | None = None

    def prepare(self) -> designs.VarianceReducer:
        """Build the covariance of the working set from the crystals that are open now."""
        if self._reducer:
            return self._reducer
        model, level = self._model, self.level
        order = np.argsort(-self._priority)
        order = order[~model.computed[level][order]]
        # Priority sampling: a crystal stands for others up to the first priority that is left out.
        floor = self._priority[order[_WORKING_SET]] if len(order) > _WORKING_SET else 0
        sampled = order[:_WORKING_SET]
        extra = order[self.open[order]][: _WORKING_SET // 2], order[self.covered[order]][:_GREEDY_PICKS]
        self.rows = rows = np.unique(np.concatenate([sampled, *extra]))
        weights = np.isin(rows, sampled) * np.maximum(self.weights[rows], floor) + 1e-30
        posterior = model.posterior(level, planning=True)
        assert isinstance(posterior, Posterior)
        covariance = replace(posterior, carried=0.0).covariance(rows, rows)
        self._share = float(weights.sum())
        if level not in model.observed:
            covariance += 4 * covariance.diagonal().mean()  # nothing is known of the intercept
        self._reducer = designs.VarianceReducer(
            covariance, weights, self._share / (self.weights[sampled].sum() + 1e-30)
        )
        self._preference = np.exp(_JITTER * self._rng.standard_normal(len(rows)))
        self.restart()
        for place in np.flatnonzero(self.covered[rows])[:_GREEDY_PICKS]:
            self._reducer.take(place)
        return self._reducer

    def restart(self) -> None:
        """Look at all crystals afresh, after more have been opened."""
        self._spare, self._best = iter(np.argsort(-self._priority).tolist()), None

    @property
    def variance(self) -> float:
        """The weighted mean over the landscape, counting computed crystals as zero."""
        return self.prepare().variance * max(self.unknown, 0) if not self.covered.all() else 0.0

    def best(self) -> tuple[int, float] | None:
        """The most useful open crystal, and the fall in `variance` that it brings."""
        if self._best and self.open[self._best[0]]:
            return self._best
        if self._reducer is None and not self.open.any():
            return None
        reducer = self.prepare()
        if len(self.picks) < _GREEDY_PICKS and (candidates := self.open[self.rows]).any():
            gains = reducer.gains() * self._share
            place = int(np.where(candidates, gains * self._preference, -1).argmax())
            self._best = int(self.rows[place]), float(gains[place])
        else:
            row = next((row for row in self._spare if self.open[row]), None)
            self._best = None if row is None else (row, reducer.variance * float(self.weights[row]))
        return self._best

    def take(self, row: int) -> None:
        """Plan this crystal."""
        if self._reducer and len(self.picks) < _GREEDY_PICKS:
            place = min(int(self.rows.searchsorted(row)), len(self.rows) - 1)
            if self.rows[place] == row:
                self._reducer.take(place)
                self._best = None
        self.picks.append(row)
        self.covered[row], self.open[row] = True, False
        self.unknown -= self.weights[row]


class Design:
    """Plans for each open level of a property. `allowed` and `weights` are (crystals,)."""

    def __init__(self, model: Model, allowed: Bools, weights: Floats, rng: np.random.Generator) -> None:
        self.model, self.allowed, self.rng = model, allowed, rng
        self.plans = {level: LevelPlan(model, level, allowed, weights, rng) for level in model.property.levels}
        self.active = [self.plans[level] for level in model.open_levels]

    @property
    def cost(self) -> float:
        """The cost of the picks."""
        return sum(plan.cost * len(plan.picks) for plan in self.plans.values())

    def include(self, rows: Ints, levels: list[str]) -> None:
        """Plan these crystals at these levels, wherever they are not computed or pending."""
        for plan in map(self.plans.__getitem__, levels):
            for row in rows.tolist():
                if not plan.covered[row]:
                    plan.take(row)

    def totals(self, counts: Mapping[str, int | str]) -> dict[str, int]:
        """Counts by level, cheapest first. "40%" is of the level counted below it, or of all allowed crystals."""
        wanted = {self.model.property.level(level): count for level, count in counts.items()}
        totals, base = {}, int(self.allowed.sum())
        for level in filter(wanted.__contains__, self.plans):
            count = wanted[level]
            try:
                text = str(count).strip()
                number = int(float(text[:-1]) * base / 100 + 0.5) if text.endswith("%") else float(text)
            except (ValueError, OverflowError):
                raise InputError(
                    f"The count of '{level}' is {count!r}. Give a number, or a share such as 40%."
                ) from None
            totals[level] = base = require_count(
                int(number) if number % 1 == 0 else number, f"The count of '{level}'", 0
            )
        return totals

    @serial_blas()
    def fill(self, totals: dict[str, int], method: str) -> None:
        """Bring each level up to its total, among the crystals that the level below covers while there are any."""
        below = None
        for level, plan in self.plans.items():
            lacking, everywhere = totals.get(level, 0) - int(plan.covered.sum()), plan.open.copy()
            for pool in (everywhere,) if below is None else (everywhere & below, everywhere):
                plan.open = pool & ~plan.covered
                if (count := min(lacking, int(plan.open.sum()))) > 0:
                    self._pick(plan, count, method)
                    lacking -= count
            below = plan.covered if plan.covered.any() else below

    def _pick(self, plan: LevelPlan, count: int, method: str) -> None:
        candidates = np.flatnonzero(plan.open)
        if method == "variance" and count < len(candidates):
            plan.restart()
            for done in range(count):
                report("Choosing crystals", done, count)
                plan.take(plan.best()[0])  # type: ignore[index]
            report("Choosing crystals", count, count)
            return
        if method == "maximin" and count < len(candidates):
            rows = designs.maximin(
                self._geometry(plan.level), np.flatnonzero(plan.covered), candidates, count, self.rng
            )
        else:
            rows = self.rng.permutation(candidates)[:count]
        for row in rows.tolist():
            plan.take(row)

    def _geometry(self, level: str) -> Floats:
        """Where maximin measures distance: the descriptor, else the level below."""
        geometry, chain = self.model.descriptor.geometry, self.model.chain(level)
        if geometry.size:
            return geometry
        return self.model.fitted(chain[:-1]).mean[:, None] if len(chain) > 1 else self.rng.random((len(geometry), 1))

    @serial_blas()
    def spend(self, budget: float, error: float) -> None:
        """Take the calculation that removes most variance per cost, until the budget is spent or the error reached.

        A crystal is also computed at the open levels below the one that it is chosen for.
        """
        spent, factors = self.cost, self._factors(self.active)
        while not (error and self.expected_error(self.model.property.top) <= error):
            options = []
            for place, plan in enumerate(self.active):
                if spent + plan.cost <= budget * (1 + 1e-12) and (best := plan.best()):
                    row, gain = best
                    steps = [lower for lower in self.active[: place + 1] if lower.open[row]]
                    if spent + sum(step.cost for step in steps) > budget * (1 + 1e-12):
                        steps = [plan]
                    unanchored = plan is self.active[-1] and not plan.picks and not plan.covered.any()
                    cost = sum(step.cost for step in steps)
                    options.append((unanchored, gain * factors[place] / (cost + 1e-12), place, row, steps))
            if not options:
                break
            *_, row, steps = max(options)
            for step in steps:
                step.take(row)
                spent += step.cost
            report("Choosing crystals", min(int(100 * spent / budget), 99), 100)
        report("Choosing crystals", 100, 100)

    def _factors(self, plans: list[LevelPlan]) -> Floats:
        """How much of each plan's variance reaches the last one's level."""
        posteriors = [self.model.posterior(plan.level, planning=True) for plan in plans[1:]]
        slopes = [posterior.slope if isinstance(posterior, Posterior) else 0.0 for posterior in posteriors]
        return np.cumprod([1.0, *slopes[::-1]])[::-1] ** 2

    @serial_blas()
    def expected_error(self, level: str) -> float:
        """The mean absolute error expected at a level's uncomputed crystals once the plan is run."""
        plans = [plan for plan in self.active if plan.level in self.model.chain(level, planning=True)]
        if not plans or plans[-1].covered.all():
            return 0.0
        if not plans[-1].covered.any() or not self.model.observed:
            return np.inf
        variances = np.array([plan.variance for plan in plans])
        variances[-1] = plans[-1].prepare().variance
        dof = self.model.posterior(level, planning=True).dof + len(plans[-1].picks)
        return float(np.sqrt(2 / np.pi) * scores.t_scale(np.sqrt(self._factors(plans) @ variances), dof))

    def forecast(self) -> dict[str, Any]:
        """The `expected_error` at the highest level that will have values, and a `summary` that says so."""
        reached = [plan.level for plan in self.active if plan.covered.any()]
        if not reached or not np.isfinite(error := self.expected_error(reached[-1])):
            return {}
        unit, guessed = self.model.property.unit, len(self.model.data[reached[-1]].rows) < 10
        summary = f"The mean error at {reached[-1]} should then be about {f'{error:.2g} {unit}'.strip()}"
        summary += ", a rough guess until that level has ten values." if guessed else "."
        return {"expected_error": error, "summary": summary}


def window_weights(model: Model, width: float) -> Floats:
    """(crystals,) each crystal's chance of lying within `width` of the best at the top level."""
    if not model.observed:
        raise InputError(f"A window needs some values of '{model.property.name}'. Record the cheapest level first.")
    posterior = model.posterior(model.property.top, planning=True)
    losses = model.property.sign * posterior.mean
    return scores.chance_below(losses.min() + width - losses, np.sqrt(posterior.variance), posterior.dof) + 1e-9

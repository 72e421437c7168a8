"""Training designs: which crystals to compute at which level so that the whole landscape is predicted well."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.beliefs.chain import Chain
from mfnb.core import designs
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.estimate import Estimate
from mfnb.core.progress import report
from mfnb.core.threads import serial_blas
from mfnb.errors import InputError, require_count, require_positive
from mfnb.names import find_name, two_digits
from mfnb.planning.level_plan import LevelPlan
from mfnb.planning.plan import Plan, Step, random_numbers

METHODS = VARIANCE, MAXIMIN, RANDOM = ("variance", "maximin", "random")
_ROUNDING = 1e-12  # costs that add up to the budget may exceed it by this share, and a free level costs this much
_FEWEST_TO_FORECAST = 10  # values; with fewer, the expected error rests on the priors
_LEAST_WEIGHT = 1e-9  # keeps a crystal far outside a window from dividing by zero
_LABEL = "Choosing crystals"


@dataclass(frozen=True)
class Request:
    """The arguments of `Study.design`."""

    counts: Mapping[str, int | str] | None
    among: Iterable[str] | None
    budget: float | None
    error: float | None
    window: float | None
    include: Iterable[str]
    method: str | None


class _Option(NamedTuple):
    """The best crystal for one level. Options compare by their first three fields, and the largest is taken."""

    is_first_at_top: bool  # the top level needs one value before any other can help it
    gain_per_cost: float
    height: int
    row: int
    plans: list[LevelPlan]  # where it is to be computed


@serial_blas()
def plan_design(chain: Chain, request: Request, seed: int) -> Plan:
    """The calculations that teach most about the whole landscape."""
    method = _checked_method(chain, request)
    pool = chain.pool
    weights: Floats = np.ones(len(pool))
    if request.window is not None:
        weights = window_weights(chain, require_positive(request.window, "window"))
    if request.counts is not None:
        chain = replace(chain, unused=_levels_not_asked_for(chain, request.counts))
    included = pool.rows(request.include)
    allowed = pool.mask(request.among)
    among_others = allowed & ~pool.in_packing_with(pool.mask(request.include))
    design = Design(chain, pool.one_of_each_packing(among_others), weights, random_numbers(seed, [chain]))
    if request.counts is not None:
        totals = _totals(chain, request.counts, int(pool.one_of_each_packing(allowed).sum()))
        design.include(included, list(totals))
        design.fill(totals, method)
    else:
        budget = np.inf if request.budget is None else require_positive(request.budget, "budget")
        design.include(included, chain.open_levels)
        if design.cost > budget:
            raise InputError(f"The included crystals alone cost {design.cost:g}. Raise the budget or include fewer.")
        design.spend(budget, 0.0 if request.error is None else require_positive(request.error, "error"))
    return design.forecast() if method == VARIANCE else Plan(design.steps)


def _checked_method(chain: Chain, request: Request) -> str:
    by_count = request.counts is not None
    if by_count == (request.budget is not None or request.error is not None):
        raise InputError("Give either counts by level, or a budget or a target error.")
    method = find_name(request.method or (chain.model.design_method if by_count else VARIANCE), METHODS, "method")
    if method != VARIANCE and (request.window is not None or not by_count):
        raise InputError(f"A {method} design takes counts and no window. Use the variance method.")
    if request.error is not None and not chain.observed:
        name = chain.property.name
        raise InputError(f"A target error needs some values of '{name}' to set the scale. Record some first.")
    return method


def _levels_not_asked_for(chain: Chain, counts: Mapping[str, int | str]) -> frozenset[str]:
    item = chain.property
    asked = set(map(item.level, counts))
    needed = {item.relaxation_for(level) for level in asked}
    in_use = {
        level for level in item.levels if chain.covered(level).any() and not chain.is_outnumbered(level, item.top)
    }
    return frozenset(item.levels.keys() - asked - needed - in_use)


def _totals(chain: Chain, counts: Mapping[str, int | str], packings: int) -> dict[str, int]:
    """Counts by level, cheapest first. "40%" is of the level counted below it, or of all allowed `packings`."""
    wanted = {chain.property.level(level): count for level, count in counts.items()}
    totals = {}
    base = packings
    for level in (level for level in chain.property.levels if level in wanted):
        text = str(wanted[level]).strip()
        try:
            number = int(float(text.removesuffix("%")) * base / 100 + 0.5) if text.endswith("%") else float(text)
        except (ValueError, OverflowError):
            message = f"The count of '{level}' is {wanted[level]!r}. Give a number, or a share such as 40%."
            raise InputError(message) from None
        totals[level] = base = require_count(int(number) if number % 1 == 0 else number, f"The count of '{level}'", 0)
    return totals


class Design:
    """Plans for each level of a property. `allowed` and `weights` are as for `LevelPlan`."""

    def __init__(self, chain: Chain, allowed: Bools, weights: Floats, rng: np.random.Generator) -> None:
        self.chain = chain
        self.rng = rng
        self.plans = {level: LevelPlan(chain, level, allowed, weights, rng) for level in chain.property.levels}
        self.active = [self.plans[level] for level in chain.open_levels]
        self._error_ratios: dict[str, float] = {}

    @property
    def cost(self) -> float:
        """The cost of the picks."""
        return sum(plan.cost * len(plan.picks) for plan in self.plans.values())

    @property
    def steps(self) -> list[Step]:
        """The picks, cheapest level first."""
        name = self.chain.property.name
        return [Step(row, name, level) for level, plan in self.plans.items() for row in plan.picks]

    def _with_relaxation(self, plan: LevelPlan, row: int) -> list[LevelPlan]:
        """Where a crystal must be computed to get its value in this plan."""
        relaxation = self.chain.property.relaxation_for(plan.level)
        return [self.plans[relaxation], plan] if relaxation and not self.plans[relaxation].covered[row] else [plan]

    def _take(self, plan: LevelPlan, row: int) -> None:
        for needed in self._with_relaxation(plan, row):
            needed.take(row)

    def include(self, rows: Ints, levels: list[str]) -> None:
        """Plan these crystals at these levels, wherever they are not computed or pending."""
        for level in levels:
            for row in rows.tolist():
                if not self.plans[level].covered[row]:
                    self._take(self.plans[level], row)

    @serial_blas()
    def fill(self, totals: dict[str, int], method: str) -> None:
        """Bring each level up to its total, among the crystals that the level below covers while there are any."""
        below = None
        for level, plan in self.plans.items():
            lacking = totals.get(level, 0) - int(plan.covered.sum())
            everywhere = plan.open.copy()
            for candidates in (everywhere,) if below is None else (everywhere & below, everywhere):
                plan.open = candidates & ~plan.covered
                if (count := min(lacking, int(plan.open.sum()))) > 0:
                    self._pick(plan, count, method)
                    lacking -= count
            below = plan.covered if plan.covered.any() else below

    def _pick(self, plan: LevelPlan, count: int, method: str) -> None:
        candidates = np.flatnonzero(plan.open)
        if method == VARIANCE and count < len(candidates):
            plan.restart()
            for done in range(count):
                report(_LABEL, done, count)
                if pick := plan.best():
                    self._take(plan, pick.row)
            report(_LABEL, count, count)
            return
        if method == MAXIMIN and count < len(candidates):
            rows = designs.maximin(self._space(plan.level), np.flatnonzero(plan.covered), candidates, count, self.rng)
        else:
            rows = self.rng.permutation(candidates)[:count]
        for row in rows.tolist():
            self._take(plan, row)

    def _space(self, level: str) -> Floats:
        """Where maximin measures distance: the descriptor, else the level below."""
        space = self.chain.features(level).space
        path = self.chain.path(level)
        if space.size:
            return space
        return self.chain.fitted(path[:-1]).mean[:, None] if len(path) > 1 else self.rng.random((len(space), 1))

    @serial_blas()
    def spend(self, budget: float, error: float) -> None:
        """Take the calculation that removes most variance per cost, until the budget is spent or the error reached."""
        spent = self.cost
        reach = self._reach(self.active)
        while not (error and self.expected_error(self.chain.property.top) <= error):
            left = budget * (1 + _ROUNDING) - spent
            options = [self._option(height, reach[height], left) for height in range(len(self.active))]
            if not any(options):
                break
            best = max(option for option in options if option)
            for plan in best.plans:
                plan.take(best.row)
                spent += plan.cost
            report(_LABEL, min(int(100 * spent / budget), 99), 100)
        report(_LABEL, 100, 100)

    def _option(self, height: int, reach: float, left: float) -> _Option | None:
        """A crystal is also computed at the open levels below the one that it is chosen for, if the budget allows."""
        plan = self.active[height]
        pick = plan.best() if plan.cost <= left else None
        if pick is None:
            return None
        needed = self._with_relaxation(plan, pick.row)
        useful = [lower for lower in self.active[:height] if lower.open[pick.row] and lower not in needed]
        for plans in (useful + needed, needed):
            if (cost := sum(one.cost for one in plans)) <= left:
                is_first_at_top = plan is self.active[-1] and not plan.covered.any()
                return _Option(is_first_at_top, pick.gain * reach / (cost + _ROUNDING), height, pick.row, plans)
        return None

    def _reach(self, plans: list[LevelPlan]) -> Floats:
        """How much of each plan's variance reaches the last one's level."""
        reach = np.ones(len(plans))
        for height, plan in enumerate(plans):
            belief = self.chain.fitted(self.chain.planned_path(plan.level))
            reach[:height] *= belief.slope**2 if isinstance(belief, Estimate) else 0.0
        return reach

    @serial_blas()
    def expected_error(self, level: str) -> float:
        """The mean absolute error expected at a level's uncomputed crystals once the plan is run."""
        path = self.chain.planned_path(level)
        plans = [plan for plan in self.active if plan.level in path]
        if not plans or plans[-1].covered.all():
            return 0.0
        if not plans[-1].covered.any() or not self.chain.observed:
            return np.inf
        variances = np.array([plan.variance for plan in plans])
        variances[-1] = plans[-1].variance_left
        if level not in self._error_ratios:
            self._error_ratios[level] = self._error_ratio(plans)
        return self._error_ratios[level] * float(np.sqrt(self._reach(plans) @ variances))

    def _error_ratio(self, plans: list[LevelPlan]) -> float:
        """The mean error that is expected now, tails and all, over the root of the variance that the plans track."""
        variances = np.zeros(len(plans))
        for height, plan in enumerate(plans):
            posterior = plan.estimate.posterior
            share = 1.0 if plan is plans[-1] else plan.share_now
            variances[height] = share * plan.mean_now(posterior.variance - posterior.inherited_variance)
        error = plans[-1].mean_now(plans[-1].estimate.marginals.mean_error())
        return error / float(np.sqrt(self._reach(plans) @ variances) or 1.0)

    def forecast(self) -> Plan:
        """The picks, with the error to expect at the highest level that will have values."""
        reached = [plan.level for plan in self.active if plan.covered.any()]
        if not reached or not np.isfinite(error := self.expected_error(reached[-1])):
            return Plan(self.steps)
        level = reached[-1]
        stated = f"{two_digits(error)} {self.chain.property.unit}".strip()
        is_guess = len(self.chain.data[level].rows) < _FEWEST_TO_FORECAST
        ending = ", a rough guess until that level has ten values." if is_guess else "."
        return Plan(self.steps, f"The mean error at {level} should then be about {stated}{ending}", error)


def window_weights(chain: Chain, width: float) -> Floats:
    """(crystals,) each crystal's chance of lying within `width` of the best of its composition at the top level."""
    if not chain.observed:
        raise InputError(f"A window needs some values of '{chain.property.name}'. Record the cheapest level first.")
    belief = chain.belief(chain.property.top)
    losses = chain.property.sign * belief.mean
    best = pd.Series(losses).where(chain.counted).groupby(chain.groups).transform("min").fillna(np.inf).to_numpy()
    return belief.marginals.scaled(chain.property.sign).chance_below(best + width - losses) + _LEAST_WEIGHT

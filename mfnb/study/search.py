"""Which calculations bring a search closest to its goal."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mfnb.core import designs, ranks
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.autoregressive import Posterior
from mfnb.core.screening import screening_index
from mfnb.study.design import Design
from mfnb.study.model import Model
from mfnb.study.outlook import Goal, Outlook

METHODS = ("chance", "thompson", "greedy", "random")
_SHORTLIST = 200
# A cheap value also teaches about other crystals, and most must be computed before a search can stop anyway.
# A far cheaper level comes first without help: its raise is at most the ratio of the costs times `_HEAD_START`.
_TEACHING, _HEAD_START = 8.0, 120
_PATIENCE = 0.5  # a top-level job waits for a later batch if its index is under this share of the best one's


class Step(NamedTuple):
    """One calculation."""

    row: int
    property: str
    level: str


def selectable(models: dict[str, Model]) -> Bools:
    """(crystals,) whether a crystal lacks a top-level value, waits for nothing and has not failed there."""
    lacking = np.any([~model.computed[model.property.top] for model in models.values()], axis=0)
    waiting = [pending for model in models.values() for pending in model.pending.values()]
    barred = [model.barred[model.property.top] for model in models.values()]
    return np.asarray(lacking & ~np.any(waiting + barred, axis=0))


def needs_seeds(model: Model) -> bool:
    """Whether the property has no values above the levels that are given."""
    return bool(model.open_levels) and not set(model.open_levels) & set(model.observed)


def steps_for(rows: Ints, models: dict[str, Model], cheapest: bool = False) -> list[Step]:
    """For each crystal, each property that it lacks, at the top level or at the cheapest that is open for it."""
    steps = []
    for row in rows.tolist():
        for name, model in models.items():
            if not model.computed[model.property.top][row]:
                levels = [
                    level for level in model.open_levels if not (model.computed[level][row] or model.barred[level][row])
                ]
                steps.append(Step(row, name, levels[0 if cheapest else -1]))
    return steps


def within_limits(models: dict[str, Model], goal: Goal, candidates: Bools) -> Bools:
    """The candidates whose means keep the limits on those properties that have values, unless none does."""
    kept = candidates.copy()
    for name, limit in goal.limits.items():
        if (model := models[name]).observed:
            mean = model.posterior(model.observed[-1]).mean
            low, high = limit.interval(mean, model.property.sign)
            kept &= (low <= mean) & (mean <= high)
    return kept if kept.any() else candidates


def spread_seeds(models: dict[str, Model], candidates: Bools, count: int, rng: np.random.Generator) -> Ints:
    """The crystals nearest to k-means centroids in the descriptors of the properties that need seeds."""
    spaces = {id(space := model.descriptor.geometry): space for model in models.values() if needs_seeds(model)}
    scaled = [space / np.sqrt(space.var(axis=0).sum()) for space in spaces.values() if space.size]
    if not scaled:
        return rng.permutation(np.flatnonzero(candidates))[:count]
    waiting = np.any([pending for model in models.values() for pending in model.pending.values()], axis=0)
    return designs.cluster_centres(np.hstack(scaled), np.flatnonzero(waiting), np.flatnonzero(candidates), count, rng)


def aimed_seeds(outlook: Outlook, candidates: Bools, count: int) -> Ints:
    """The crystals that teach most about those that the given level makes promising."""
    model = next(model for model in outlook.models.values() if needs_seeds(model))
    design, level = Design(model, candidates, outlook.chance + 1e-9, outlook.rng), model.open_levels[0]
    design.fill({level: int(design.plans[level].covered.sum()) + count}, "variance")
    return np.array(design.plans[level].picks, np.int64)


def baseline_rows(outlook: Outlook, candidates: Bools, count: int, method: str) -> Ints:
    """The published choices: the winner of each of `count` joint draws, or the best means."""
    rows = np.flatnonzero(candidates & (outlook.feasibility > 0))
    if method == "greedy":
        return rows[np.lexsort((outlook.loss[rows], outlook.feasibility[rows] < 0.5))[:count]]
    return rows[ranks.thompson_picks(outlook.draws(rows, min(count, len(rows))).sum(axis=0))]


def best_steps(outlook: Outlook, candidates: Bools, count: int) -> list[Step]:
    """The crystals, and their levels, that confirm most of the crystals sought per unit of cost.

    Only one crystal can be the best, so likely ones that resemble each other share their chance and the batch varies.
    """
    rows = np.flatnonzero(candidates & (outlook.feasibility > 0))
    chance = outlook.chance.copy()
    if outlook.goal.rivals is not None:
        chance[outlook.goal.rivals] = 1.0
    rows = rows[np.lexsort((outlook.loss[rows], -chance[rows]))[: _SHORTLIST + 2 * count]]
    chance, models = chance[rows], outlook.models
    lacks = {name: ~model.computed[model.property.top][rows] for name, model in models.items()}
    final_cost: Any = (
        sum(lacks[name] * model.property.levels[model.property.top] for name, model in models.items()) + 1e-12
    )
    direct = chance / final_cost
    index, levels = direct.copy(), {}
    for name, model in models.items():
        levels[name], best = np.full(len(rows), model.property.top, object), direct.copy()
        for level, explained in _screens(model, rows):
            share = outlook.objectives[name].share(explained, rows, outlook.doubt[rows])
            value = screening_index(chance, share, model.property.levels[level], final_cost) * (explained > 0)
            teaching = np.minimum(_TEACHING, _HEAD_START * model.property.levels[level] / final_cost)
            value *= 1.15 + teaching * np.minimum(share, 1)
            levels[name][value > best], best = level, np.maximum(best, value)
        index = np.maximum(index, best)
    order = np.argsort(-index, kind="stable")
    if any(len(model.open_levels) > 1 for model in models.values()) and len(order):
        order = order[(index[order] > direct[order]) | (index[order] >= _PATIENCE * index[order[0]])]
    return [Step(int(rows[i]), name, levels[name][i]) for i in order[:count] for name in models if lacks[name][i]]


def _screens(model: Model, rows: Ints) -> list[tuple[str, Floats]]:
    """Each open level under the top, and the top-level variance that its value would remove at these rows."""
    screens = []
    factor: Floats = np.ones(len(rows))
    for upper, level in zip(model.open_levels[::-1], model.open_levels[-2::-1], strict=False):
        above = model.posterior(upper, planning=True)
        assert isinstance(above, Posterior)
        factor = factor * above.slope**2 * ~model.computed[upper][rows]
        screens.append(
            (level, factor * model.posterior(level, planning=True).variance[rows] * model.available(level)[rows])
        )
    return screens

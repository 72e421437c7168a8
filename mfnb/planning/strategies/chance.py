"""mfnb's own strategy: the crystals, and their levels, that confirm most of the crystals sought per unit of cost."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.beliefs.chain import Chain
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.estimate import Estimate
from mfnb.core.screening import screening_index
from mfnb.errors import InputError
from mfnb.planning.checks import with_checks
from mfnb.planning.design import VARIANCE, Design
from mfnb.planning.outlook import Outlook
from mfnb.planning.outlooks import outlook_of
from mfnb.planning.plan import Plan, Step
from mfnb.planning.search import SEEDS_REMARK, Choice, Strategy, needs_seeds, spread_seeds, steps_for

_SHORTLIST = 200  # crystals beyond the batch whose cheaper levels are weighed
_CHEAP_FIRST = 1.15  # a cheap level wins a near tie, since it wastes less if the model is wrong
# A cheap value also teaches about other crystals, and most must be computed before a search can stop anyway.
# A far cheaper level comes first without help: its raise is at most the ratio of the costs times `_HEAD_START`.
_TEACHING = 8.0
_HEAD_START = 120
_PATIENCE = 0.5  # a top-level job waits for a later batch if its index is under this share of the best one's
_LEAST_CHANCE = 1e-9  # keeps the weights of a design from being zero
_LEAST_COST = 1e-12  # keeps a free level from dividing by zero


class _Screen(NamedTuple):
    """An open level under the top, and the top-level variance that its value would remove at each row."""

    level: str
    explained: Floats


def _choose(choice: Choice) -> Plan:
    """A crystal's promise is the mean of its chances with and without jumps.

    A win that the descriptors explain also leads to the winner's like, and a jump does not. So such wins come first,
    and once none is likely the jumps decide.
    """
    chains = choice.target.chains
    is_seeding = any(map(needs_seeds, chains.values()))
    if is_seeding and not all(chain.observed for chain in chains.values()):
        return _leading_seeds(choice) or spread_seeds(choice)
    if is_seeding:
        seeds = _aimed_seeds(outlook_of(choice.target.without_jumps(), choice.rng), choice)
        return Plan(steps_for(seeds, chains, cheapest=True), SEEDS_REMARK)
    outlook = outlook_of(choice.target, choice.rng)
    promise = outlook.chance / 2  # counted first, so that it draws what `Study.outlook` draws
    smooth = _without_jumps(outlook)
    promise += smooth.chance / 2
    promise[outlook.needed] = 1.0
    steps = with_checks(_best_steps(smooth, promise, choice.candidates, choice.count), outlook, promise, choice)
    found = float(outlook.chance[list({step.row for step in steps})].sum())
    return Plan(steps, f"They are expected to include {found:.2g} of the crystals sought. {outlook}", outlook=outlook)


STRATEGY = Strategy("chance", _choose)


def _without_jumps(outlook: Outlook) -> Outlook:
    try:
        return outlook_of(outlook.target.without_jumps(), outlook.rng)
    except InputError:  # only a jump can meet the limits
        return outlook


def _leading_seeds(choice: Choice) -> Plan | None:
    """For one sum, the leaders by those of its terms that have values. They will need the other terms anyway."""
    target = choice.target
    total, *others = target.quantities.values()
    known = [term for term in target.chains.values() if term.observed]
    if others or not total.property.sum_of or not known:
        return None
    rows = np.flatnonzero(choice.candidates)
    losses = total.property.sign * sum(term.fitted(term.path(term.observed[-1])).mean[rows] for term in known)
    places = pd.Series(losses).groupby(total.groups[rows]).rank(method="first").to_numpy()
    lacking = {name: term for name, term in target.chains.items() if needs_seeds(term)}
    return Plan(steps_for(rows[places.argsort(kind="stable")[: choice.count]], lacking, cheapest=True), SEEDS_REMARK)


def _aimed_seeds(outlook: Outlook, choice: Choice) -> Ints:
    """The crystals that teach most about those that the given level makes promising."""
    chain = next(chain for chain in outlook.chains.values() if needs_seeds(chain))
    level = chain.open_levels[0]
    design = Design(chain, choice.candidates, outlook.chance + _LEAST_CHANCE, outlook.rng)
    design.fill({level: int(chain.covered(level).sum()) + choice.count}, VARIANCE)
    return np.array(design.plans[level].picks, np.int64)


def _best_steps(outlook: Outlook, promise: Floats, candidates: Bools, count: int) -> list[Step]:
    """Only one crystal can be the best, so likely ones that resemble each other share their chance."""
    chains = outlook.chains
    rows = np.flatnonzero(candidates & (promise > 0))
    rows = rows[np.lexsort((outlook.loss[rows], -promise[rows]))[: _SHORTLIST + 2 * count]]
    chance = promise[rows]
    lacks = {name: ~chain.computed[chain.property.top][rows] for name, chain in chains.items()}
    final_cost = outlook.final_cost[rows] + _LEAST_COST

    direct = chance / final_cost
    index = direct.copy()
    levels = {}
    worth = {}
    for name, chain in chains.items():
        levels[name] = np.full(len(rows), chain.property.top, object)
        best = direct.copy()
        quantity = outlook.target.quantity_of(name)
        screens = _screens(chain, rows)
        if quantity != name:  # one term of a sum is itself a screen for the others
            screens.append(_Screen(chain.property.top, lacks[name] * chain.belief(chain.property.top).variance[rows]))
        worth[name] = np.zeros(len(rows))
        for screen in screens:
            cost = chain.property.levels[screen.level].cost
            share = outlook.objectives[quantity].share(screen.explained, rows, outlook.doubt[rows])
            is_on_the_way = screen.level in (chain.property.top, chain.property.relaxation_for(chain.property.top))
            rest = np.maximum(final_cost - cost, _LEAST_COST) if is_on_the_way else final_cost
            teaching = np.minimum(_TEACHING, _HEAD_START * cost / rest) * np.minimum(share, 1)
            value = screening_index(chance, share, cost, rest) * (screen.explained > 0) * (_CHEAP_FIRST + teaching)
            levels[name][value > best] = screen.level
            best = np.maximum(best, value)
            worth[name] = np.maximum(worth[name], value)
        index = np.maximum(index, best)

    order = np.argsort(-index, kind="stable")
    if any(len(chain.open_levels) > 1 for chain in chains.values()) and len(order):
        order = order[(index[order] > direct[order]) | (index[order] >= _PATIENCE * index[order[0]])]
    steps = []
    for at in order[:count]:
        best_term: dict[str, str] = {}  # of a sum, only the term that tells most is bought now
        for name in sorted((name for name in chains if lacks[name][at]), key=lambda name: -worth[name][at]):
            best_term.setdefault(outlook.target.quantity_of(name), name)
        steps += [Step(int(rows[at]), name, levels[name][at]) for name in chains if name in best_term.values()]
    return steps


def _screens(chain: Chain, rows: Ints) -> list[_Screen]:
    screens = []
    reach: Floats = np.ones(len(rows))
    for upper, level in pairwise(reversed(chain.open_levels)):
        above = chain.fitted(chain.planned_path(upper))
        assert isinstance(above, Estimate)
        reach = reach * above.slope**2 * ~chain.computed[upper][rows]
        variance = chain.fitted(chain.planned_path(level)).variance[rows]
        screens.append(_Screen(level, reach * variance * chain.available(level)[rows]))
    return screens

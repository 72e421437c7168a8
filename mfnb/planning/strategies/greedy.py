"""A baseline: the crystals with the best means."""

import numpy as np

from mfnb.planning.outlook import Outlook
from mfnb.planning.plan import Plan
from mfnb.planning.search import Choice, Strategy, needs_seeds, spread_seeds, steps_for


def _choose(choice: Choice) -> Plan:
    chains = choice.target.chains
    if any(map(needs_seeds, chains.values())):
        return spread_seeds(choice)
    outlook = Outlook(choice.target, choice.rng, scale_on_seeds=True)
    rows = np.flatnonzero(choice.candidates & (outlook.feasibility > 0))
    is_likely_outside_limits = outlook.feasibility[rows] < 0.5
    best_first = rows[np.lexsort((outlook.loss[rows], is_likely_outside_limits))]
    return Plan(steps_for(best_first[: choice.count], chains))


STRATEGY = Strategy("greedy", _choose, seeks_any_goal=False)

"""The strategy of Pyzer-Knapp et al.: the winner of each of as many joint draws as the batch has places."""

import numpy as np

from mfnb.core.ranks import thompson_picks
from mfnb.planning.outlook import Outlook
from mfnb.planning.plan import Plan
from mfnb.planning.search import Choice, Strategy, needs_seeds, spread_seeds, steps_for


def _choose(choice: Choice) -> Plan:
    chains = choice.target.chains
    if any(map(needs_seeds, chains.values())):
        return spread_seeds(choice)
    outlook = Outlook(choice.target, choice.rng, scale_on_seeds=True)
    rows = np.flatnonzero(choice.candidates & (outlook.feasibility > 0))
    losses = outlook.draws(rows, min(choice.count, len(rows))).sum(axis=0)
    return Plan(steps_for(rows[thompson_picks(losses)], chains))


STRATEGY = Strategy("thompson", _choose, seeks_any_goal=False)

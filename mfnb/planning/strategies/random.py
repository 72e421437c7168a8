"""A baseline: crystals at random."""

import numpy as np

from mfnb.planning.plan import Plan
from mfnb.planning.search import Choice, Strategy, steps_for


def _choose(choice: Choice) -> Plan:
    rows = choice.rng.permutation(np.flatnonzero(choice.candidates))
    return Plan(steps_for(rows[: choice.count], choice.target.chains))


STRATEGY = Strategy("random", _choose)

"""The part of a batch that checks the model: crystals away from the bottom, and from families without a value.

A search that only computes its favourites never learns the slope, the rate of falls, or that it is in the wrong valley.
"""

from __future__ import annotations

import numpy as np

from mfnb.beliefs.chain import Chain
from mfnb.core import designs
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.estimate import Estimate
from mfnb.planning.outlook import Outlook
from mfnb.planning.plan import Step
from mfnb.planning.search import Choice, steps_for

_SHARE = 0.1  # of a batch
_SHARE_WITH_FALLS = 0.2  # falls show only in crystals that start high, which a search would never choose
_WELL_MEASURED = 100  # values, beyond which each check tells less, and their share falls in step
_LONG_SHOT = 0.03  # only a crystal with less chance than this gives its place to a check
_FAMILY_SAMPLE = 600  # crystals among which families are sought
_HIGH_SAMPLE = 5  # high crystals drawn for each check; the most novel of them is taken


def with_checks(steps: list[Step], outlook: Outlook, promise: Floats, choice: Choice) -> list[Step]:
    """Give the last places of a batch, whose `steps` come best first, to checks. `promise` is (crystals,)."""
    rows = list(dict.fromkeys(step.row for step in steps))
    unfinished = [chain for chain in outlook.chains.values() if chain.open_levels]
    if not unfinished:
        return steps
    chain = unfinished[int(choice.rng.integers(len(unfinished)))]
    estimate = chain.belief(chain.open_levels[0])
    assert isinstance(estimate, Estimate)
    share = _SHARE_WITH_FALLS if estimate.may_fall else _SHARE
    share *= min(_WELL_MEASURED / max(len(estimate.posterior.training.rows), 1), 1)
    places = int(share * len(rows) + choice.rng.random())  # rounded at random, so that small batches have checks too
    long_shots = [row for row in rows[::-1] if promise[row] < _LONG_SHOT][:places]

    candidates = choice.candidates & chain.available(chain.open_levels[0]) & (outlook.feasibility > 0)
    candidates[rows] = False
    if not long_shots or not candidates.any():
        return steps
    checks = _checks(chain, estimate, candidates, len(long_shots), choice.rng)
    displaced = long_shots[: len(checks)]
    return [step for step in steps if step.row not in displaced] + steps_for(checks, outlook.chains, cheapest=True)


def _checks(chain: Chain, estimate: Estimate, candidates: Bools, count: int, rng: np.random.Generator) -> Ints:
    level = chain.open_levels[0]
    rows = np.flatnonzero(candidates)
    if estimate.posterior.below is None:
        sample = rng.permutation(rows)[: max(_FAMILY_SAMPLE, count)]
    else:  # a fall grows with the height, so what it tells grows with the square
        weights = estimate.relief.heights[rows] ** 2 + 1e-300
        sample = rng.choice(rows, min(_HIGH_SAMPLE * count, len(rows)), replace=False, p=weights / weights.sum())
    space = chain.features(level).space
    if not space.size or len(sample) > _FAMILY_SAMPLE:
        return sample[:count]
    return designs.unvisited_families(space, np.flatnonzero(chain.covered(level)), sample, count)

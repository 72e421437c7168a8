"""The crystals that a search computes first, because a species of theirs has no value at the top level."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from mfnb.beliefs.chain import Chain
from mfnb.core.arrays import Bools, Ints


def first_of_species(chains: Iterable[Chain], candidates: Bools, planned: Ints) -> Ints:
    """The most promising `candidates` (crystals,) that fix the offsets which values and `planned` rows leave open."""
    chosen: list[int] = []
    for chain in chains:
        top = chain.property.top
        makeup = chain.data[top].makeup
        if not makeup.is_mixed or top not in chain.observed:
            continue
        covered = np.concatenate([np.flatnonzero(chain.covered(top)), planned])
        while (lacking := candidates & makeup.lacks_offset(np.append(covered, chosen).astype(np.int64))).any():
            losses = makeup.within(chain.property.sign * chain.belief(top).mean)
            chosen.append(int(np.where(lacking, losses, np.inf).argmin()))
    return np.array(chosen, np.int64)

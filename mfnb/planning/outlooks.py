"""The outlook of any goal. A search for the hull has its own kind."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mfnb.beliefs.hull import PhaseDiagram
from mfnb.core.arrays import Ints
from mfnb.core.contest import Tally
from mfnb.planning.goal import Target
from mfnb.planning.outlook import DRAWS, Outlook


class HullOutlook(Outlook):
    """Where a search for the crystals on the convex hull stands. The score falls with the distance above it."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        super().__init__(target, rng)
        ((name, objective),) = self.objectives.items()
        self._diagram = PhaseDiagram(target.quantities[name], objective.belief, target.allowed, target.energies)
        above = np.nan_to_num(self._diagram.above(self._diagram.phase_above_hull), nan=np.inf)
        self.loss = target.weights[name] * above / (above[target.allowed].max() or 1.0)

    @cached_property
    def leaders(self) -> Ints:
        """The rows that lie on the hull if every mean is right."""
        return self._diagram.leaders

    @cached_property
    def _tally(self) -> Tally:
        (objective,) = self.objectives.values()
        tally = self._diagram.tally(DRAWS, self.rng).crystals
        return tally._replace(bar_variance=objective.factor**2 * tally.bar_variance)

    @property
    def _claim(self) -> str:
        return f"just these {len(self.leaders)} crystals lie on the hull"


def outlook_of(target: Target, rng: np.random.Generator) -> Outlook:
    """Where the search for a target stands."""
    return HullOutlook(target, rng) if target.hull else Outlook(target, rng)

"""What designs and searches give: calculations, and what to expect of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mfnb.beliefs.chain import Chain
from mfnb.names import amount
from mfnb.properties import Property

if TYPE_CHECKING:
    from mfnb.planning.outlook import Outlook


class Step(NamedTuple):
    """One calculation."""

    row: int
    property: str
    level: str


@dataclass(frozen=True)
class Plan:
    """The next calculations."""

    steps: list[Step]
    remark: str = ""
    expected_error: float | None = None  # of a design: the mean absolute error once it is run
    outlook: Outlook | None = None  # of a search that is past its seeds: where it stands now

    def summary(self, properties: Mapping[str, Property]) -> str:
        """How many calculations there are, what they cost, and what they should bring."""
        counts = Counter((step.property, step.level) for step in self.steps)
        parts = [
            f"{count:,} {level} {name}" if len(properties) > 1 else f"{count:,} {level}"
            for (name, level), count in counts.items()
        ]
        cost = sum(properties[name].levels[level] * count for (name, level), count in counts.items())
        work = (
            f"{' and '.join(parts)} calculations cost {amount(cost)} CPU hours."
            if parts
            else "There is nothing to compute."
        )
        return f"{work} {self.remark}".strip()


def random_numbers(seed: int, chains: Iterable[Chain]) -> np.random.Generator:
    """Random numbers that depend on the seed, and on how much is computed or pending."""
    counts = [int(chain.covered(level).sum()) for chain in chains for level in chain.data]
    return np.random.default_rng([seed, *counts])

"""The lower convex hull of energies over compositions, for any number of components and many draws at once.

Which mixtures have a composition does not depend on the energies. So they are listed once, and each draw only picks
the lowest.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mfnb import limits
from mfnb.core import contest
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.contest import Crowd, Field, Tally
from mfnb.core.threads import blocks

_EXACT = 1e-9  # compositions are ratios of small whole numbers, so anything less is rounding error
_MOST_CONTENDERS = 1500  # of all compositions together, in the draws
_MIXTURES_AT_ONCE = 2000  # times the draws, this many energies are held in memory


class Phases:
    """Compositions, as `fractions` (phases, species) of molecules, and the mixtures that each may fall into."""

    def __init__(self, fractions: Floats) -> None:
        self.fractions = fractions
        count = len(fractions)
        sizes = range(1, np.linalg.matrix_rank(fractions) + 1)
        remedy = "Make a study of the compositions that compete."
        limits.refuse_above(limits.MIXTURES, sum(math.comb(count, size) for size in sizes), "mixtures", remedy)
        found: list[list[Floats]] = [[] for _ in range(count)]
        for members in (list(members) for size in sizes for members in combinations(range(count), size)):
            shares, _, rank, _ = np.linalg.lstsq(fractions[members].T, fractions.T)
            fits = np.abs(fractions[members].T @ shares - fractions.T).max(axis=0) < _EXACT
            for phase in np.flatnonzero(fits & (shares > _EXACT).all(axis=0) & (rank == len(members))):
                if phase not in members:
                    found[phase].append(np.bincount(members, shares[:, phase], count))
        self.mixtures = [np.array(own).reshape(-1, count) for own in found]  # by phase: (mixtures, phases) shares

    @property
    def is_component(self) -> Bools:
        """(phases,) whether a phase is no mixture of others."""
        return np.array([not len(own) for own in self.mixtures])

    def lowest_mixture(self, energies: Floats, among: Bools | None = None) -> Floats:
        """(phases, draws) the energy of the best mixture of other phases, or of those `among`; infinite if none.

        `energies` (phases, draws) are per molecule.
        """
        lowest = np.full(energies.shape, np.inf)
        for phase, mixtures in enumerate(self.mixtures):
            usable = mixtures if among is None else mixtures[~mixtures[:, ~among].any(axis=1)]
            for part in blocks(len(usable), _MIXTURES_AT_ONCE):
                lowest[phase] = np.minimum(lowest[phase], (usable[part] @ energies).min(axis=0))
        return lowest

    def hull(self, energies: Floats) -> Floats:
        """(phases, draws) the hull's energy at each composition."""
        return np.minimum(energies, self.lowest_mixture(energies))

    def components(self, energies: Floats) -> Floats:
        """(phases, draws) the energy of the components that each composition forms from."""
        is_component = self.is_component
        return np.where(is_component[:, None], energies, self.lowest_mixture(energies, is_component))


class Phase(NamedTuple):
    """The crystals of one composition. Their losses are per formula unit, and above `base`."""

    field: Field | None  # None for a phase whose energy is given
    base: float
    molecules: float  # in a formula unit


class HullTally(NamedTuple):
    """The outcome of a contest for the hull."""

    crystals: Tally  # the chances are those of lying on it
    phases: Floats  # (phases,) the chance that a crystal of each composition does


def hull_tally(
    phases: Phases,
    members: Sequence[Phase],
    deviations: Callable[[Ints, int], Floats],
    leaders: Ints,
    count: int,
    rng: np.random.Generator,
) -> HullTally:
    """Count who lies on the hull in `count` joint draws.

    Args:
        phases: The compositions.
        members: The crystals of each.
        deviations: Gives (rows, count) joint deviations from the expected losses, across compositions.
        leaders: The rows that are expected on the hull.
        count: The number of draws.
        rng: For the crystals that are too unlikely to be drawn.
    """
    fields = {place: phase.field for place, phase in enumerate(members) if phase.field}
    rough = {place: contest.rough_chance(field, _best(field)) for place, field in fields.items()}
    most = _MOST_CONTENDERS // len(fields)
    rows = {
        place: contest.contenders([np.array([_best(field)])], rough[place], most) for place, field in fields.items()
    }
    drawn = np.split(deviations(np.concatenate(list(rows.values())), count), np.cumsum([len(r) for r in rows.values()]))

    lowest = np.zeros((len(members), count))
    winner = {}  # by phase, each draw's place in its rows; one past them for the crowd
    for (place, field), own in zip(fields.items(), drawn, strict=False):
        losses = own + field.losses[rows[place], None].astype(np.float32)
        crowd = Crowd(field, rows[place], rough[place], losses.min(axis=0), rng)
        everyone = np.vstack([losses, crowd.lowest(1, count)])
        winner[place] = everyone.argmin(axis=0)
        lowest[place] = everyone.min(axis=0)
    bases = np.array([[phase.base] for phase in members])
    molecules = np.array([[phase.molecules] for phase in members])
    rival = phases.lowest_mixture((bases + lowest) / molecules) * molecules - bases
    is_stable = lowest <= rival

    chance = np.zeros(len(next(iter(fields.values())).losses))
    is_as_expected = np.ones(count, bool)
    bar_variances = []
    for place, field in fields.items():
        wins = np.bincount(winner[place][is_stable[place]], minlength=len(rows[place]) + 1).astype(float)
        smooth, bar_variance = contest.smooth_chance(field, np.minimum(lowest[place], rival[place]), rough[place])
        chance += contest.steadied(field, smooth, rows[place], wins[:-1], wins[-1], count)
        bar_variances.append(bar_variance)
        is_leader = np.append(np.isin(rows[place], leaders), False)
        is_as_expected &= is_stable[place] & is_leader[winner[place]] if is_leader.any() else ~is_stable[place]
    uncertain = np.any([field.uncertain for field in fields.values()], axis=0)
    chance[uncertain] = np.maximum(chance[uncertain], contest.LEAST_CHANCE)
    confidence = contest.never_sure(float(is_as_expected.mean()), uncertain, count)
    return HullTally(Tally(chance, confidence, max(bar_variances)), is_stable.mean(axis=1))


def _best(field: Field) -> int:
    return int(np.where(field.eligible > 0, field.losses, np.inf).argmin())

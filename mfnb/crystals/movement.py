"""What a calculation did to a crystal: nothing, a relaxation, or damage. See docs/packings.md."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mfnb.core.overlays import Tolerance
from mfnb.crystals.bond_changes import bond_change
from mfnb.crystals.cells import volume
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import formula
from mfnb.crystals.matching import KNOWN_FORM, compare_packings, prepare, rmsd_if_same
from mfnb.errors import InputError

ROUNDING = Tolerance(rmsd=0.02, atom=0.03, hydrogen=0.03, every_hydrogen=True)  # of a program's output
COLLAPSED = -0.3  # a change in volume, as a share; sound relaxations stay far inside these two
BLOWN_UP = 0.5
_ROUNDED_VOLUME = 0.01  # as a share; no rounding changes the volume by more
_HEAVY_ATOMS = KNOWN_FORM._replace(hydrogen=np.inf)


class Movement(NamedTuple):
    """How a crystal changed."""

    rmsd: float  # in Å, as `compare_packings` gives it, so a strain of the cell counts
    volume_change: float  # for each atom, as a share: -0.05 is 5 % smaller
    problem: str  # "", or a sentence that says why the end is no relaxed form of the start


def is_same_geometry(first: Crystal, second: Crystal) -> bool:
    """Whether `first` and `second` are one crystal to about 0.02 Å, in any cell, atom order or orientation."""
    if first.same_as(second):
        return True
    if first.composition != second.composition or abs(_volume_change(first, second)) > _ROUNDED_VOLUME:
        return False
    return rmsd_if_same(prepare(first), prepare(second), ROUNDING) is not None


def movement(start: Crystal, end: Crystal) -> Movement:
    """How far a relaxation took the crystal `start` to `end`, which may be in any cell, and whether it did damage.

    Raises `InputError` if their elements or proportions differ.
    """
    if start.composition != end.composition:
        raise _other_compound(end, start)
    change = _volume_change(start, end)
    problem = _cell_problem(change) or bond_change(start, end)
    return Movement(rmsd=compare_packings(start, end, _HEAVY_ATOMS).rmsd, volume_change=change, problem=problem)


def closest_start(end: Crystal, starts: Sequence[Crystal]) -> int:
    """The place in `starts` of the crystal that the relaxed crystal `end` most likely came from.

    Of starts that are twins, any may be named. Raises `InputError` if none has the composition of `end`.
    """
    places = [place for place, start in enumerate(starts) if start.composition == end.composition]
    if not places:
        raise _other_compound(end, starts[0])
    target = prepare(end)
    rmsds = {place: rmsd_if_same(prepare(starts[place]), target, KNOWN_FORM) for place in places}
    if matches := {place: rmsd for place, rmsd in rmsds.items() if rmsd is not None}:
        return min(matches, key=matches.__getitem__)
    return min(places, key=lambda place: compare_packings(starts[place], end, KNOWN_FORM).rank)


def _other_compound(end: Crystal, start: Crystal) -> InputError:
    return InputError(
        f"The relaxed cell holds {formula(end.numbers)}, but that of its start holds {formula(start.numbers)}. "
        "Check that the file belongs to this crystal."
    )


def _volume_change(start: Crystal, end: Crystal) -> float:
    return volume(end.cell) / len(end) / (volume(start.cell) / len(start)) - 1


def _cell_problem(change: float) -> str:
    if change <= COLLAPSED:
        return f"The cell collapsed: its volume fell by {-100 * change:.0f} %."
    if change >= BLOWN_UP:
        return f"The cell blew up: its volume grew by {100 * change:,.0f} %."
    return ""

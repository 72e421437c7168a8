"""What a calculation did to a crystal: nothing, a relaxation, or damage. See docs/packings.md."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mfnb.core import graphs
from mfnb.core.arrays import Ints
from mfnb.core.overlays import Tolerance
from mfnb.crystals.cells import volume
from mfnb.crystals.crystal import CLASS_DEPTH, Crystal
from mfnb.crystals.elements import BOND_REACH, SYMBOLS, formula
from mfnb.crystals.matching import KNOWN_FORM, compare_packings, prepare, rmsd_if_same
from mfnb.errors import InputError

ROUNDING = Tolerance(rmsd=0.02, atom=0.02, hydrogen=0.02, every_hydrogen=True)  # of a program's output
COLLAPSED = -0.3  # a change in volume, as a share; sound relaxations stay far inside these two
BLOWN_UP = 0.5
_ROUNDED_VOLUME = 0.01  # as a share; no rounding changes the volume by more
_BOND_DOUBT = 0.1  # Å for each atom; a bond this near to the limit of bonding may count or not
_NON_METALS = [1, 2, 5, 6, 7, 8, 9, 10, 14, 15, 16, 17, 18, 32, 33, 34, 35, 36, 52, 53, 54]
_HEAVY_ATOMS = KNOWN_FORM._replace(hydrogen=np.inf)


class Movement(NamedTuple):
    """How a crystal changed."""

    rmsd: float  # in Å, as `compare_packings` gives it, so a strain of the cell counts
    volume_change: float  # for each atom, as a share: -0.05 is 5 % smaller
    problem: str  # "", or a sentence that says why the end is no relaxed form of the start


def is_same_geometry(first: Crystal, second: Crystal) -> bool:
    """Whether `first` and `second` are the very same crystal to 0.02 Å, in any cell, atom order or orientation."""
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
    problem = _cell_problem(change) or _bond_problem(start, end)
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


class _Chemistry(NamedTuple):
    """A crystal's covalent bonds, counted in a way that does not depend on its cell."""

    atoms: Counter[int]  # by their colours
    heavy_atoms: Counter[int]  # by their colours without the hydrogens
    bonds: Counter[str]  # by their elements, such as "C–O"


def _bond_problem(start: Crystal, end: Crystal) -> str:
    """A sentence if the molecules differ wherever the limit of bonding is drawn. Bonds to metals come and go freely."""
    before = []
    after = []
    for extra in (0.0, -_BOND_DOUBT / 2, _BOND_DOUBT):
        before.append(_chemistry(start, extra, copies=len(end)))
        after.append(_chemistry(end, extra, copies=len(start)))
        if any(old.atoms == new.atoms for old in before for new in after):
            return ""
    lost = before[0].bonds - after[0].bonds
    gained = after[0].bonds - before[0].bonds
    if any(old.heavy_atoms == new.heavy_atoms for old in before for new in after):
        lost = Counter({bond: count for bond, count in lost.items() if bond.endswith("–H")})
        gained = Counter({bond: count for bond, count in gained.items() if bond.endswith("–H")})
        if lost and gained and "H–H" not in gained:
            return f"A proton moved from {min(lost).removesuffix('–H')} to {min(gained).removesuffix('–H')}."
        if not lost and not gained:
            return "A proton moved to another atom of the same element."
    if lost and gained:
        return f"The molecules reacted: {_bond_list(lost)} broke, and {_bond_list(gained)} formed."
    if lost:
        return f"A molecule broke: {_bond_list(lost)} came apart."
    if gained:
        return f"Atoms joined: new {_bond_list(gained)} formed."
    return "The molecules reacted: their atoms are bonded in another order."


def _bond_list(bonds: Counter[str]) -> str:
    return " and ".join(sorted(bonds)) + " bonds"


def _chemistry(crystal: Crystal, extra: float, copies: int) -> _Chemistry:
    """With `extra` Å on each atom's reach, and every count multiplied by `copies`."""
    numbers = crystal.numbers
    reach = np.where(np.isin(numbers, _NON_METALS), BOND_REACH[numbers] + extra, -np.inf)
    starts, atoms, _, _ = graphs.bond_graph(crystal.cell, crystal.positions, reach, numbers == 1)
    owners = np.repeat(np.arange(len(numbers)), np.diff(starts))
    is_heavy = (numbers[owners] > 1) & (numbers[atoms] > 1)
    heavy_starts = np.searchsorted(owners[is_heavy], np.arange(len(numbers) + 1))
    colours = graphs.colours(numbers, starts, atoms, CLASS_DEPTH)[-1]
    heavy_colours = graphs.colours(numbers, heavy_starts, atoms[is_heavy], CLASS_DEPTH)[-1]
    bonds: Counter[str] = Counter()
    for pair, count in Counter(zip(numbers[owners].tolist(), numbers[atoms].tolist(), strict=True)).items():
        bonds[bond_name(*pair)] += count * copies
    return _Chemistry(atoms=_tally(colours, copies), heavy_atoms=_tally(heavy_colours, copies), bonds=bonds)


def _tally(colours: Ints, copies: int) -> Counter[int]:
    return Counter({colour: count * copies for colour, count in Counter(colours.tolist()).items()})


def bond_name(first: int, second: int) -> str:
    """Such as "C–O" or "O–H", from two atomic numbers."""
    return "–".join(SYMBOLS[number] for number in sorted((first, second), key=lambda number: (number == 1, number)))

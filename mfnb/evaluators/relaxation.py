"""Relax a crystal with an ASE calculator, until its lattice energy is settled."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mfnb import limits
from mfnb.core.arrays import Floats, Ints
from mfnb.core.minimiser import Ending, Slope, Unsettled, minimise
from mfnb.core.motions import Motions
from mfnb.core.springs import CONTACT_CUTOFF, Elements
from mfnb.crystals import elements, symmetry
from mfnb.crystals.crystal import Crystal
from mfnb.errors import InputError, require_count, require_positive
from mfnb.evaluators.calculators import CalculatorEvaluator, Point, Surface, result_at
from mfnb.result import Result
from mfnb.units import molar_factor

if TYPE_CHECKING:
    from ase import Atoms

TOLERANCE = 0.01  # kJ/mol for each formula unit
MOST_CALLS = 300
_NOISE = 0.02  # kJ/mol for each formula unit; cutoffs, grids and single precision make an energy this rough
_ATOMS_PER_UNIT = 20  # a framework has no formula unit, so this many atoms, a small molecule's worth, stand for one
_VOLUMES = (0.4, 3.0)  # of the start's; outside these, the crystal is gone and more calls are wasted


@dataclass(frozen=True)
class Relaxation(CalculatorEvaluator):
    """Relax the atoms and the cell within the space group. Gives the energy in eV per cell, and the geometry.

    A relaxation that does not settle fails, and says why.

    Args:
        calculator: As for `CalculatorEnergy`. It must give forces and stress.
        min_width: As for `CalculatorEnergy`.
        tolerance: In kJ/mol for each formula unit. It ends once the last steps gained less than this, and the forces
            promise less.
        most_calls: It fails after this many calls of the calculator.
        name: What the study's history calls the evaluator.
    """

    tolerance: float = TOLERANCE
    most_calls: int = MOST_CALLS
    relaxes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self.tolerance, "tolerance")
        require_count(self.most_calls, "most_calls")

    def __call__(self, atoms: Atoms) -> Result:
        with self.calculating(atoms) as calculator:
            return relax(Surface(calculator, atoms, self.min_width), atoms, self.tolerance, self.most_calls)


def relax(surface: Surface, start: Atoms, tolerance: float = TOLERANCE, most_calls: int = MOST_CALLS) -> Result:
    """The minimum of a `surface` below a crystal or a lone molecule, or `InputError`. See `Relaxation`."""
    from ase.stress import voigt_6_to_full_3x3_stress

    limits.refuse_above(limits.RELAXED_ATOMS, len(start), "atoms to relax", "Use the primitive cell.")
    is_crystal = bool(start.pbc.all())
    motions = motions_of(start)
    points: dict[bytes, Point] = {}

    def slope_at(coordinates: Floats) -> Slope:
        volume = np.linalg.det(motions.deformation(coordinates))
        if not _VOLUMES[0] < volume < _VOLUMES[1]:
            raise InputError(
                f"The cell went to {100 * volume:.0f} % of its volume as it relaxed. "
                "Check that the calculator suits this crystal."
            )
        point = points[coordinates.tobytes()] = surface(moved(start, motions, coordinates))
        if point.forces is None or (is_crystal and point.stress is None):
            lacking = "forces" if point.forces is None else "stress"
            raise TypeError(f"The calculator gives no {lacking}, so it cannot relax. Switch that on in its settings.")
        stress = voigt_6_to_full_3x3_stress(point.stress) if is_crystal else np.zeros((3, 3))
        return Slope(point.energy, motions.gradient(coordinates, point.forces, stress))

    units = (Crystal.from_atoms(start).z or max(len(start) / _ATOMS_PER_UNIT, 1)) if is_crystal else 1
    molar = molar_factor("eV", "kJ/mol") / units
    ending = Ending(tolerance=tolerance / molar, noise=_NOISE / molar, most_calls=most_calls)
    try:
        minimum = minimise(slope_at, motions, elements_of(start.numbers), ending)
    except Unsettled as end:
        raise InputError(_why_unsettled(end, surface.calls, molar)) from None
    return result_at(moved(start, motions, minimum), points[minimum.tobytes()], relaxed=True)


def _why_unsettled(end: Unsettled, calls: int, molar: float) -> str:
    promised = f"the forces promise {end.expected_gain * molar:.2g} kJ/mol more"
    if end.is_stuck:
        return (
            f"The relaxation did not settle: after {calls} calls no step lowers the energy, but {promised}. "
            "Converge the calculator more tightly, so that its energy, forces and stress agree."
        )
    return (
        f"The relaxation did not settle in {calls} calls: the last steps gained {end.last_gain * molar:.2g} kJ/mol, "
        f"and {promised}. Give Relaxation a larger most_calls."
    )


def motions_of(atoms: Atoms) -> Motions:
    """Those that keep a crystal's space group, or all those of a lone molecule."""
    import spglib

    if not atoms.pbc.all():
        return Motions.of_molecule(atoms.positions, gap=4 * CONTACT_CUTOFF)  # room for it to unfold
    structure: Any = (atoms.cell.array, atoms.get_scaled_positions(wrap=False), atoms.numbers)
    with suppress(spglib.SpglibError):
        if found := spglib.get_symmetry_dataset(structure, symmetry.TOLERANCE):
            return Motions.of_crystal(atoms.cell.array, atoms.positions, found.rotations, found.translations)
    return Motions.of_crystal(atoms.cell.array, atoms.positions, np.eye(3, dtype=int)[None], np.zeros((1, 3)))


def moved(start: Atoms, motions: Motions, coordinates: Floats) -> Atoms:
    """A copy of `start` at some coordinates of its motions."""
    atoms = start.copy()
    atoms.positions = motions.positions_at(coordinates)
    if atoms.pbc.all():
        atoms.cell = motions.cell_at(coordinates)
    return atoms


def elements_of(numbers: Ints) -> Elements:
    """What the model of springs needs to know of atoms with these atomic numbers."""
    return Elements(
        covalent_radii=elements.COVALENT_RADII[numbers],
        contact_radii=elements.CONTACT_RADII[numbers],
        bond_reach=elements.BOND_REACH[numbers],
        is_hydrogen=numbers == 1,
    )

"""The harmonic vibrational free energy of a crystal, from phonopy and an ASE calculator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.neighbours import heights, reduced_cell
from mfnb.crystals.bond_changes import bond_change
from mfnb.crystals.crystal import Crystal
from mfnb.errors import InputError, require_positive
from mfnb.evaluators.calculators import CalculatorEvaluator, Surface, repeats_for
from mfnb.evaluators.relaxation import motions_of, moved, relax
from mfnb.result import Curve, Result
from mfnb.units import molar_factor

if TYPE_CHECKING:
    from ase import Atoms

ROOM_TEMPERATURE = 300.0  # K; a result's value is its curve here
_TEMPERATURES = tuple(float(kelvin) for kelvin in range(0, 510, 10))
_ZERO = 0.01  # THz; modes at or below this are left out of the sum
_ACOUSTIC_MODES = 3
_RIPPLE = 0.3  # THz, or 10 cm⁻¹; interpolation often pushes acoustic branches this far below zero near the centre
_WAVENUMBER = 33.356  # cm⁻¹ in one THz


@dataclass(frozen=True)
class Vibrations(CalculatorEvaluator):
    """The harmonic free energy with its zero-point part, in eV per cell, as a curve over temperature.

    The result's value is that at 300 K. If any mode is imaginary, the result says so, and the study keeps it out of
    the ranking until you accept it. Only acoustic modes under 10i cm⁻¹ that come from interpolation pass: they count
    as real, and their part of the value is its error. The result holds no geometry.

    Args:
        calculator: As for `CalculatorEnergy`. It must give forces and, to relax, stress.
        min_width: As for `CalculatorEnergy`.
        width: The atoms are displaced in a supercell that is at least this wide (Å).
        mesh: The wave vectors are those of a cell this wide (Å). The mesh includes the zone's centre.
        displacement: By how much each atom is moved, in Å.
        temperatures: In K. 300 is always among them.
        relax_first: Whether to relax the crystal with the same calculator first. Leave it on unless the crystal is
            at this calculator's minimum.
        name: What the study's history calls the evaluator.
    """

    width: float = 10.0
    mesh: float = 50.0
    displacement: float = 0.01
    temperatures: Sequence[float] = _TEMPERATURES
    relax_first: bool = True
    relaxes = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if find_spec("phonopy") is None:
            raise InputError('Vibrations need phonopy. In mfnb\'s folder, run: pip install ".[phonons]"')
        for name in ("width", "mesh", "displacement"):
            require_positive(getattr(self, name), name)
        given = np.ravel(self.temperatures).tolist()
        if not all(isinstance(kelvin, Real) and 0 <= float(kelvin) < math.inf for kelvin in given):
            raise InputError(f"The temperatures are {self.temperatures!r}. Give numbers from 0 up, in kelvin.")
        object.__setattr__(self, "temperatures", tuple(sorted({ROOM_TEMPERATURE, *map(float, given)})))

    def __call__(self, atoms: Atoms) -> Result:
        with self.calculating(atoms) as calculator:
            crystal = self._at_rest(calculator, atoms)
            phonons = self._force_constants(calculator, crystal)
        phonons.run_mesh(float(self.mesh), is_gamma_center=True)
        imaginary = _imaginary_modes(phonons.mesh, _frequencies_of_supercell(phonons))
        per_cell = molar_factor("kJ/mol", "eV") * len(atoms) / len(phonons.primitive)
        of_real_modes = per_cell * self._free_energies(phonons, pretend_real=False)
        energies = of_real_modes if imaginary else per_cell * self._free_energies(phonons, pretend_real=True)
        room = self.temperatures.index(ROOM_TEMPERATURE)
        change = bond_change(Crystal.from_atoms(atoms), Crystal.from_atoms(crystal))
        return Result(
            float(energies[room]),
            error=float(abs(energies - of_real_modes)[room]),
            unit=self.unit,
            total=False,
            curve=Curve(tuple(self.temperatures), tuple(energies.tolist())),
            problem=" ".join(filter(None, [change, imaginary])),
        )

    def _free_energies(self, phonons: Any, pretend_real: bool) -> Floats:
        """(temperatures,) in kJ/mol of primitive cells. Imaginary modes are left out, or count by their size."""
        phonons.run_thermal_properties(
            temperatures=self.temperatures, cutoff_frequency=_ZERO, pretend_real=pretend_real
        )
        return np.array(phonons.thermal_properties.free_energy)

    def _at_rest(self, calculator: Any, atoms: Atoms) -> Atoms:
        """The crystal with its symmetry exact, so that phonopy finds all of it."""
        if self.relax_first:
            minimum: Any = relax(Surface(calculator, atoms, self.min_width), atoms)
            return minimum.geometry
        motions = motions_of(atoms)
        return moved(atoms, motions, np.zeros(motions.count))

    def _force_constants(self, calculator: Any, crystal: Atoms) -> Any:
        """A `Phonopy` that holds them."""
        from ase import Atoms
        from phonopy import Phonopy
        from phonopy.structure.atoms import PhonopyAtoms
        from phonopy.structure.cells import guess_primitive_matrix

        cell = reduced_cell(np.array(crystal.cell))
        unit_cell = PhonopyAtoms(
            symbols=crystal.get_chemical_symbols(), cell=cell, positions=crystal.positions, masses=crystal.get_masses()
        )
        repeats = repeats_for(heights(cell), max(self.width, self.min_width))
        phonons: Any = Phonopy(unit_cell, np.diag(repeats), primitive_matrix=guess_primitive_matrix(unit_cell))
        phonons.generate_displacements(distance=self.displacement)
        forces = []
        for shaken in phonons.supercells_with_displacements:
            supercell = Atoms(shaken.numbers, shaken.positions, cell=shaken.cell, pbc=True, info=crystal.info)
            forces.append(Surface(calculator, supercell)(supercell).forces)
            if forces[-1] is None:
                raise TypeError("The calculator gives no forces. Switch them on in its settings.")
        phonons.forces = forces
        phonons.produce_force_constants(calculate_full_force_constants=False, show_drift=False)
        phonons.symmetrize_force_constants(show_drift=False)
        return phonons


def _frequencies_of_supercell(phonons: Any) -> Floats:
    """In THz, at the wave vectors that fit the supercell and so need no interpolation, without the acoustic ones."""
    from phonopy.harmonic.dynmat_to_fc import get_commensurate_points

    matrix = np.rint(np.linalg.inv(phonons.primitive.primitive_matrix)).astype(int)
    points = get_commensurate_points(matrix)
    phonons.run_qpoints(points)
    frequencies = phonons.qpoints.frequencies
    return np.asarray(frequencies[~_is_acoustic(points, frequencies)])


def _is_acoustic(points: Floats, frequencies: Floats) -> Floats:
    """(points, bands) whether a mode is one of the three at the zone's centre that move the whole crystal."""
    is_acoustic = np.zeros(frequencies.shape, bool)
    for centre in np.flatnonzero(~np.asarray(points).any(axis=1)):
        is_acoustic[centre, np.argsort(np.abs(frequencies[centre]))[:_ACOUSTIC_MODES]] = True
    return is_acoustic


def _imaginary_modes(mesh: Any, exact: Floats) -> str:
    """A sentence on imaginary modes, or "" if they are a ripple at most. phonopy writes them as negative."""
    is_left_out = (mesh.frequencies <= _ZERO) & ~_is_acoustic(mesh.qpoints, mesh.frequencies)
    is_unstable = bool((exact <= _ZERO).any())
    is_ripple = mesh.frequencies.min() > -_RIPPLE and not is_left_out[:, _ACOUSTIC_MODES:].any()
    if is_ripple and not is_unstable:
        return ""
    count = mesh.weights @ is_left_out.sum(axis=1)
    total = mesh.weights.sum() * mesh.frequencies.shape[1]
    worst = -min(mesh.frequencies.min(), exact.min(initial=0)) * _WAVENUMBER
    if is_unstable:
        cause = "The crystal is not at a minimum: it would lower its symmetry, enlarge its cell or relax further."
    else:
        cause = "None is at a wave vector of the supercell, so a larger width may remove them."
    return (
        f"It has imaginary modes, up to {worst:.0f}i cm⁻¹, and its free energy lacks {count:,} of the {total:,} modes "
        f"on the mesh. {cause}"
    )

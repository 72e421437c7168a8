"""GFN1-xTB energies from tblite, which has only the Gamma point and so needs a supercell."""

from dataclasses import dataclass

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import Bohr, Hartree
from tblite.interface import Calculator, Result

from scripts.levels.cells import primitive_cell, supercell


@dataclass(frozen=True)
class XTB:
    length: float = 8.0  # Å; the supercell has no shorter lattice vector

    def energy_per_atom(self, atoms: Atoms) -> float:
        """In eV, for a crystal or a lone molecule."""
        if atoms.pbc.any():
            atoms = supercell(primitive_cell(atoms), self.length)
        return float(_single_point(atoms).get("energy")) * Hartree / len(atoms)

    def with_forces(self, crystal: Atoms) -> Atoms:
        """The primitive cell with its forces (eV/Å) and stress (eV/Å³)."""
        atoms = primitive_cell(crystal)
        larger = supercell(atoms, self.length)
        result = _single_point(larger)
        gaps = atoms.cell.scaled_positions(larger.positions) - atoms.get_scaled_positions()[:, None]
        copies = np.linalg.norm(gaps - np.rint(gaps), axis=2).argmin(axis=1)
        forces = -result.get("gradient")[copies] * Hartree / Bohr
        stress = result.get("virial") * Hartree / larger.get_volume()
        atoms.calc = SinglePointCalculator(atoms, forces=forces, stress=full_3x3_to_voigt_6_stress(stress))
        return atoms


def _single_point(atoms: Atoms) -> Result:
    periodic = {"lattice": atoms.cell.array / Bohr, "periodic": atoms.pbc} if atoms.pbc.any() else {}
    calculator = Calculator("GFN1-xTB", atoms.numbers, atoms.positions / Bohr, **periodic)
    calculator.set("verbosity", 0)
    calculator.set("accuracy", 10.0)
    return calculator.singlepoint()

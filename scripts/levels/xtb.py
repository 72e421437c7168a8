"""GFN1-xTB energies from tblite, which has only the Gamma point and so needs a supercell."""

from dataclasses import dataclass

from ase import Atoms
from ase.units import Bohr, Hartree
from tblite.interface import Calculator

from scripts.levels.cells import primitive_cell, supercell


@dataclass(frozen=True)
class XTB:
    length: float = 8.0  # Å; the supercell has no shorter lattice vector

    def energy_per_atom(self, atoms: Atoms) -> float:
        """In eV, for a crystal or a lone molecule."""
        periodic = {}
        if atoms.pbc.any():
            atoms = supercell(primitive_cell(atoms), self.length)
            periodic = {"lattice": atoms.cell.array / Bohr, "periodic": atoms.pbc}
        calculator = Calculator("GFN1-xTB", atoms.numbers, atoms.positions / Bohr, **periodic)
        calculator.set("verbosity", 0)
        calculator.set("accuracy", 10.0)
        return float(calculator.singlepoint().get("energy")) * Hartree / len(atoms)

"""PBE-D3(BJ) energies from GPAW, in plane waves."""

from dataclasses import dataclass
from typing import Any

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from dftd3.ase import DFTD3
from gpaw import GPAW, PW, Mixer

from scripts.levels.cells import kpoint_grid, primitive_cell, usable_rotations

VALENCE_ELECTRONS = {"H": 1, "C": 4, "N": 5, "O": 6}
VACUUM = 5.0  # Å on each side of the lone molecule
STRICT_RESIDUAL = 1e-5
LOOSE_DENSITY = 4e-3  # electrons per valence electron; enough for energies
STRICT_DENSITY = 3e-4  # leaves forces within 0.01 eV/Å of converged ones


@dataclass(frozen=True)
class PBE:
    cutoff: float = 600.0  # eV
    length: float = 10.0  # Å; the k-points are as fine as a supercell with no shorter lattice vector
    residual: float = 1.5e-3  # eV^2 per electron, of the eigenstates

    def energy_per_atom(self, atoms: Atoms) -> float:
        """In eV, for a crystal or a lone molecule."""
        if atoms.pbc.any():
            atoms = primitive_cell(atoms)
            electronic = self._for_crystal(atoms, self.residual, LOOSE_DENSITY).get_potential_energy(atoms)
        else:
            box = Atoms(atoms, pbc=True)
            box.center(vacuum=VACUUM)
            calculator = self._calculator(box, (1, 1, 1), STRICT_RESIDUAL, LOOSE_DENSITY, point_group=True)
            electronic = calculator.get_potential_energy(box)
        return (electronic + _dispersion().get_potential_energy(atoms)) / len(atoms)

    def with_forces(self, crystal: Atoms) -> Atoms:
        """The primitive cell with its forces (eV/Å) and stress (eV/Å³), which need a stricter SCF than the energy."""
        atoms = primitive_cell(crystal)
        parts = (self._for_crystal(atoms, STRICT_RESIDUAL, STRICT_DENSITY), _dispersion())
        forces = sum(part.get_forces(atoms) for part in parts)
        stress = sum(part.get_stress(atoms) for part in parts)
        atoms.calc = SinglePointCalculator(atoms, forces=forces, stress=stress)
        return atoms

    def _for_crystal(self, atoms: Atoms, residual: float, density: float) -> GPAW:
        rotations = usable_rotations(atoms)
        kpoints = kpoint_grid(atoms, self.length, rotations)
        return self._calculator(atoms, kpoints, residual, density, point_group=len(rotations) > 1)

    def _calculator(self, atoms: Atoms, kpoints: Any, residual: float, density: float, point_group: bool) -> GPAW:
        return GPAW(
            mode=PW(self.cutoff),
            xc="PBE",
            basis="sz(dzp)",  # for the first guess only; its short orbitals are cheap to put on the grid
            kpts=kpoints,
            symmetry={"point_group": point_group, "symmorphic": False, "tolerance": 1e-5},
            nbands=sum(VALENCE_ELECTRONS[symbol] for symbol in atoms.symbols) // 2,  # an insulator needs no more
            occupations={"name": "fermi-dirac", "width": 0.0},
            mixer=Mixer(beta=0.5, nmaxold=8, weight=1),
            convergence={"eigenstates": residual, "density": density, "energy": 1e-2},
            maxiter=60,
            txt=None,
        )


def _dispersion() -> DFTD3:
    return DFTD3(method="PBE", damping="d3bj")

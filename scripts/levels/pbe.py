"""PBE-D3(BJ) energies from GPAW, in plane waves."""

from dataclasses import dataclass
from typing import Any

from ase import Atoms
from dftd3.ase import DFTD3
from gpaw import GPAW, PW, Mixer

from scripts.levels.cells import kpoint_grid, primitive_cell, usable_rotations

VALENCE_ELECTRONS = {"H": 1, "C": 4, "N": 5, "O": 6}
VACUUM = 5.0  # Å on each side of the lone molecule
STRICT_RESIDUAL = 1e-5


@dataclass(frozen=True)
class PBE:
    cutoff: float = 600.0  # eV
    length: float = 10.0  # Å; the k-points are as fine as a supercell with no shorter lattice vector
    residual: float = 1.5e-3  # eV^2 per electron, of the eigenstates

    def energy_per_atom(self, atoms: Atoms) -> float:
        """In eV, for a crystal or a lone molecule."""
        if atoms.pbc.any():
            atoms = primitive_cell(atoms)
            rotations = usable_rotations(atoms)
            kpoints = kpoint_grid(atoms, self.length, rotations)
            electronic = self._electronic_energy(atoms, kpoints, self.residual, point_group=len(rotations) > 1)
        else:
            box = Atoms(atoms, pbc=True)
            box.center(vacuum=VACUUM)
            electronic = self._electronic_energy(box, (1, 1, 1), STRICT_RESIDUAL, point_group=True)
        return (electronic + DFTD3(method="PBE", damping="d3bj").get_potential_energy(atoms)) / len(atoms)

    def _electronic_energy(self, atoms: Atoms, kpoints: Any, residual: float, point_group: bool) -> float:
        calculator = GPAW(
            mode=PW(self.cutoff),
            xc="PBE",
            basis="sz(dzp)",  # for the first guess only; its short orbitals are cheap to put on the grid
            kpts=kpoints,
            symmetry={"point_group": point_group, "symmorphic": False, "tolerance": 1e-5},
            nbands=sum(VALENCE_ELECTRONS[symbol] for symbol in atoms.symbols) // 2,  # an insulator needs no more
            occupations={"name": "fermi-dirac", "width": 0.0},
            mixer=Mixer(beta=0.5, nmaxold=8, weight=1),
            convergence={"eigenstates": residual, "density": 4e-3, "energy": 1e-2},
            maxiter=60,
            txt=None,
        )
        return calculator.get_potential_energy(atoms)

"""Optimise a molecule in the gas phase and give it charges, with PySCF and tblite."""

from typing import Any, ClassVar

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.optimize import BFGS
from ase.units import Bohr, Hartree
from pyscf import dft, gto
from scipy.spatial.distance import cdist
from tblite.ase import TBLite

from scripts.molecules import sketches
from scripts.molecules.charges import fit_charges, surface_points


def solve_b3lyp(molecule: Atoms, basis: str) -> Any:
    """A converged, density-fitted B3LYP calculation."""
    atoms = list(zip(molecule.get_chemical_symbols(), molecule.positions, strict=True))
    solution = dft.RKS(gto.M(atom=atoms, basis=basis, verbose=0, max_memory=6000), xc="b3lyp").density_fit()
    solution.grids.level = 2
    solution.conv_tol = 1e-7
    solution.kernel()
    if not solution.converged:
        raise RuntimeError("B3LYP did not converge")
    return solution


class B3LYP(Calculator):
    """Energy and forces for ASE's optimisers."""

    implemented_properties: ClassVar[list[str]] = ["energy", "forces"]

    def calculate(self, atoms: Atoms, properties: list[str], system_changes: list[str]) -> None:
        super().calculate(atoms, properties, system_changes)
        solution = solve_b3lyp(atoms, self.parameters["basis"])
        gradient = solution.nuc_grad_method().kernel()
        self.results = {"energy": solution.e_tot * Hartree, "forces": -gradient * Hartree / Bohr}


def electrostatic_potential(molecule: Atoms, basis: str, points: np.ndarray) -> np.ndarray:
    """The B3LYP potential (e/Å) at points (Å)."""
    solution = solve_b3lyp(molecule, basis)
    density = solution.make_rdm1()
    electronic = [
        np.einsum("pij,ij->p", solution.mol.intor("int1e_grids", grids=block / Bohr, hermi=1), density)
        for block in np.array_split(points, len(points) // 200 + 1)
    ]
    return (1 / cdist(points, molecule.positions)) @ molecule.numbers - np.concatenate(electronic) / Bohr


def prepare(name: str) -> Atoms:
    """The molecule "oxalic-acid" or "t2", with its charges as the initial charges."""
    if name == "oxalic-acid":
        molecule, basis = sketches.oxalic_acid(), "6-311g**"
        molecule.calc = B3LYP(basis=basis)
    else:
        molecule, basis = sketches.t2(), "6-31g*"
        molecule.calc = TBLite(method="GFN2-xTB", accuracy=0.01, verbosity=0)
    BFGS(molecule).run(fmax=0.01)
    molecule.calc = None
    if name == "oxalic-acid":  # restore the centre of inversion, which numerical noise blurs
        molecule.positions = (molecule.positions - np.roll(molecule.positions, len(molecule) // 2, axis=0)) / 2
    points = surface_points(molecule)
    charges, error = fit_charges(molecule, points, electrostatic_potential(molecule, basis, points))
    molecule.set_initial_charges(charges)
    molecule.info = {"basis": basis, "relative_fit_error": round(error, 4)}
    return molecule

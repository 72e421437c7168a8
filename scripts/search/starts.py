"""Random packings with one molecule in the asymmetric unit."""

import gemmi
import numpy as np
from ase.geometry import cellpar_to_cell
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from scripts.forcefield.energy import lattice_energy
from scripts.forcefield.packing import Packing, in_basis, make_packing, reduced, strain_basis, volume_per_molecule
from scripts.forcefield.potential import Potential

SHAPE_SPREAD = 0.4  # standard deviation of the logarithmic strain of the cell
VOLUME_PER_ATOM = (12.0, 22.0)  # Å^3, before the cell is widened
WIDENING = 1.07
WIDENINGS = 6
CLASH_PER_ATOM = 10.0  # kJ/mol


def empty_packing(space_group: str) -> Packing:
    """A primitive cell of the right shape for a space group, with its operations and a molecule at the origin."""
    group = gemmi.SpaceGroup(space_group)
    operations = group.operations().sym_ops
    gamma = 120 if group.crystal_system_str() in ("trigonal", "hexagonal") else 90
    conventional = make_packing(
        cellpar_to_cell([1, 1, 1, 90, 90, gamma]),
        np.zeros((1, 3)),
        np.eye(3)[None],
        np.array([operation.rot for operation in operations]).transpose(0, 2, 1) / gemmi.Op.DEN,
        np.array([operation.tran for operation in operations]) / gemmi.Op.DEN,
    )
    return in_basis(conventional, np.array(group.centred_to_primitive().rot).T / gemmi.Op.DEN)


def random_start(potential: Potential, empty: Packing, rng: np.random.Generator) -> Packing:
    """A random cell, position and orientation. The cell is widened until the molecules no longer overlap."""
    atoms, strains = len(potential.body), strain_basis(empty)
    while True:
        cell = empty.cell @ expm(np.tensordot(rng.normal(0, SHAPE_SPREAD, len(strains)), strains, 1))
        cell *= (atoms * rng.uniform(*VOLUME_PER_ATOM) / volume_per_molecule(empty._replace(cell=cell))) ** (1 / 3)
        orientation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        packing = reduced(
            make_packing(cell, rng.random((1, 3)) @ cell, orientation[None], empty.rotations, empty.translations)
        )
        for _ in range(WIDENINGS):
            if lattice_energy(potential, packing) < CLASH_PER_ATOM * atoms:
                return packing
            packing = packing._replace(cell=WIDENING * packing.cell, centres=WIDENING * packing.centres)

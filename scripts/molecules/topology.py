"""What the bonds of a molecule say about its atoms."""

import numpy as np
from ase import Atoms
from ase.data import covalent_radii


def bonds(molecule: Atoms) -> np.ndarray:
    """Which atoms are bonded, (atoms, atoms)."""
    radii = covalent_radii[molecule.numbers]
    distances = molecule.get_all_distances()
    return (distances > 0) & (distances < 1.2 * (radii[:, None] + radii))


def atom_classes(molecule: Atoms) -> np.ndarray:
    """A label from 0 for each atom, shared by chemically equivalent atoms, (atoms,)."""
    bonded = bonds(molecule)
    labels = molecule.numbers
    for _ in molecule:
        surroundings = [(labels[atom], *sorted(labels[row])) for atom, row in enumerate(bonded)]
        distinct = sorted(set(surroundings))
        labels = np.array([distinct.index(each) for each in surroundings])
    return labels


def polar_hydrogens(molecule: Atoms) -> np.ndarray:
    """Which atoms are hydrogens on nitrogen or oxygen, (atoms,)."""
    return (molecule.numbers == 1) & (bonds(molecule) & np.isin(molecule.numbers, (7, 8))).any(axis=1)

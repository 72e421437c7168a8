"""A description of a packing that depends on neither cell, origin, space group nor handedness."""

import itertools

import numpy as np
from ase import Atoms
from scipy.spatial.distance import cdist

from scripts.forcefield.packing import Packing, atom_positions, volume_per_molecule, without_symmetry
from scripts.molecules.topology import atom_classes, polar_hydrogens

NEIGHBOURS = 30  # molecules' worth of distances


class Fingerprinter:
    """Sorted intermolecular distances (Å) for each pair of classes among the oxygens and polar hydrogens."""

    def __init__(self, molecule: Atoms) -> None:
        marked = (molecule.numbers == 8) | polar_hydrogens(molecule)
        self.body = (molecule.positions - molecule.positions.mean(axis=0))[marked]
        classes = atom_classes(molecule)[marked]
        self.members = [np.flatnonzero(classes == label) for label in np.unique(classes)]

    def __call__(self, packing: Packing) -> np.ndarray:
        neighbours = self._neighbours(packing)
        central = atom_positions(packing, self.body)[0]
        parts = []
        for first, second in itertools.combinations_with_replacement(self.members, 2):
            distances = cdist(central[first], neighbours[:, second].reshape(-1, 3)).ravel()
            count = NEIGHBOURS * len(first) * len(second)
            parts.append(np.sort(np.partition(distances, count)[:count]))
        return np.concatenate(parts)

    def _neighbours(self, packing: Packing) -> np.ndarray:
        """The marked atoms of the molecules around the first, with a wide margin, (molecules, atoms, 3)."""
        full = without_symmetry(packing)
        reach = (2 * NEIGHBOURS * volume_per_molecule(packing) * 3 / (4 * np.pi)) ** (1 / 3)
        reach += 2 * np.linalg.norm(self.body, axis=1).max()
        inverse = np.linalg.inv(packing.cell)
        limits = np.ceil(reach * np.linalg.norm(inverse, axis=0)).astype(int)
        shifts = (np.indices(2 * limits + 1).reshape(3, -1).T - limits) @ packing.cell
        offsets = full.centres - packing.centres[0]
        moves = shifts[:, None] - np.rint(offsets @ inverse) @ packing.cell
        distances = np.linalg.norm(offsets + moves, axis=-1)
        shift, molecule = np.nonzero((distances > 1e-6) & (distances < reach))
        return atom_positions(full, self.body)[molecule] + moves[shift, molecule, None]

"""The ways in which a structure can move and keep its symmetry, as one vector of coordinates.

Coordinates of zero are the structure itself. The first ones shift the atoms, in Å, and the last ones strain the
cell with all that is in it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mfnb.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Motions:
    """Make one with `of_crystal` or `of_molecule`."""

    cell: Floats  # (3, 3) in Å; around a molecule, a box with room to spare
    positions: Floats  # (atoms, 3) in Å
    shifts: sparse.csr_array  # (3 atoms, shifts) orthonormal patterns of displacement
    strains: Floats  # (strains, 3, 3) orthonormal and symmetric
    sites: Ints  # one atom of each set of equivalent ones
    multiplicities: Ints  # (sites,) the size of each set

    @classmethod
    def of_molecule(cls, positions: Floats, gap: float) -> Motions:
        """Every motion of the atoms at `positions` (atoms, 3), in a box whose images are `gap` (Å) apart."""
        count = len(positions)
        return cls(
            cell=np.eye(3) * (np.linalg.norm(np.ptp(positions, axis=0)) + gap),
            positions=positions,
            shifts=sparse.eye_array(3 * count, format="csr"),
            strains=np.zeros((0, 3, 3)),
            sites=np.arange(count),
            multiplicities=np.ones(count, np.int64),
        )

    @classmethod
    def of_crystal(cls, cell: Floats, positions: Floats, rotations: Ints, translations: Floats) -> Motions:
        """The motions of the nearest structure that has some operations exactly.

        Args:
            cell: (3, 3) in Å.
            positions: (atoms, 3) in Å.
            rotations: (operations, 3, 3) of a whole group, which act on columns of fractional coordinates.
            translations: (operations, 3) in fractions of the cell.
        """
        fractions, images = _symmetric_fractions(cell, positions @ np.linalg.inv(cell), rotations, translations)
        cell = _symmetric_cell(cell, rotations)
        turns = cell.T @ rotations @ np.linalg.inv(cell.T)
        sites, multiplicities = np.unique(images.min(axis=0), return_counts=True)
        return cls(cell, fractions @ cell, _shifts(turns, images, sites), _strains(turns), sites, multiplicities)

    @property
    def count(self) -> int:
        """How many coordinates there are."""
        return int(self.shifts.shape[1]) + len(self.strains)

    def displacements(self, coordinates: Floats) -> Floats:
        """(atoms, 3) in Å, before the strain."""
        return np.asarray(self.shifts @ coordinates[: self.shifts.shape[1]]).reshape(-1, 3)

    def deformation(self, coordinates: Floats) -> Floats:
        """(3, 3) what the cell and the displaced positions are multiplied by."""
        return np.asarray(np.eye(3) + np.tensordot(coordinates[self.shifts.shape[1] :], self.strains, 1))

    def cell_at(self, coordinates: Floats) -> Floats:
        """(3, 3) in Å."""
        return np.asarray(self.cell @ self.deformation(coordinates))

    def positions_at(self, coordinates: Floats) -> Floats:
        """(atoms, 3) in Å."""
        return np.asarray((self.positions + self.displacements(coordinates)) @ self.deformation(coordinates))

    def gradient(self, coordinates: Floats, forces: Floats, stress: Floats) -> Floats:
        """Of the energy (eV) along the coordinates, from `forces` (atoms, 3) in eV/Å and `stress` (3, 3) in eV/Å³."""
        deformation = self.deformation(coordinates)
        balanced = forces - forces.mean(axis=0)  # a code's grid can leave a net force
        virial = stress * abs(np.linalg.det(self.cell @ deformation))
        along_shifts = self.shifts.T @ (-balanced @ deformation).ravel()
        along_strains = np.tensordot(self.strains, np.linalg.solve(deformation, virial), 2)
        return np.concatenate([along_shifts, along_strains])


def _symmetric_fractions(cell: Floats, fractions: Floats, rotations: Ints, translations: Floats) -> tuple[Floats, Ints]:
    """The mean over the operations, and (operations, atoms) the atom onto which each operation puts each atom."""
    images = np.empty((len(rotations), len(fractions)), np.int64)
    correction = np.zeros_like(fractions)
    for image, rotation, translation in zip(images, rotations, translations, strict=True):
        misses = (fractions @ rotation.T + translation)[:, None] - fractions
        misses -= np.rint(misses)
        image[:] = np.square(misses @ cell).sum(axis=-1).argmin(axis=1)
        correction[image] += misses[np.arange(len(fractions)), image]
    return fractions + correction / len(rotations), images


def _symmetric_cell(cell: Floats, rotations: Ints) -> Floats:
    """Strained, and not turned, so that the operations keep its lengths and angles."""
    metric = (rotations.transpose(0, 2, 1) @ cell @ cell.T @ rotations).mean(axis=0)
    inverse = np.linalg.inv(cell)
    squares, axes = np.linalg.eigh(inverse @ metric @ inverse.T)
    return np.asarray(cell @ (axes * np.sqrt(squares)) @ axes.T)


def _invariant(projector: Floats) -> Floats:
    """Orthonormal rows that span what a projector keeps."""
    kept, vectors = np.linalg.eigh(projector)
    return np.asarray(vectors[:, kept > 0.5].T)


def _shifts(turns: Floats, images: Ints, sites: Ints) -> sparse.csr_array:
    """A site moves along what its own operations leave alone, and its images follow."""
    rows: list[int] = []
    columns: list[int] = []
    entries: list[float] = []
    count = 0
    for site in sites:
        atoms, operations = np.unique(images[:, site], return_index=True)
        for direction in _invariant(turns[images[:, site] == site].mean(axis=0)):
            rows.extend((3 * atoms[:, None] + np.arange(3)).ravel())
            columns.extend([count] * 3 * len(atoms))
            entries.extend((turns[operations] @ direction).ravel() / np.sqrt(len(atoms)))
            count += 1
    return sparse.csr_array((entries, (rows, columns)), shape=(3 * images.shape[1], count))


def _strains(turns: Floats) -> Floats:
    turned = np.einsum("gac,gbd->abcd", turns, turns) / len(turns)
    symmetric = (turned + turned.transpose(1, 0, 2, 3)) / 2
    return _invariant(symmetric.reshape(9, 9)).reshape(-1, 3, 3)

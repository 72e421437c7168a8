"""The ways in which a crystal can move without stretching a bond or losing its symmetry.

These are the coordinates along which a structure search minimises, so a lower level's energy is flat along them, and a
higher level's forces tell how the difference between the two changes.
"""

from __future__ import annotations

from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import KDTree

from mfnb.core.arrays import Floats, Ints
from mfnb.core.neighbours import inverse, reduced_cell
from mfnb.crystals.cells import volume
from mfnb.crystals.crystal import Crystal

_NEGLIGIBLE = 0.02  # a unit motion of which symmetry or other motions leave less than this is none
_STIFF = 0.45  # a unit motion that changes distances across angles (Å) and flat volumes (Å³) by more is no twist
_BOND_STIFFNESS = 100  # a change in a bond's length counts this many times as much
_FLAT = 0.25  # a quartet is flat if its fourth atom lies within about this angle (rad) of the others' plane
_IN_RING = 0.999  # a bond of unit resistance is in a ring if its ends are joined by less than this
_MOST_TO_TWIST = 250  # atoms; the torsions of larger molecules take too long to find
_LEVER = 4.0  # Å; about how far a unit strain moves a molecule from its neighbours
_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])  # the place of each entry of a tensor in ASE's six numbers


class Kind(IntEnum):
    """Each kind of motion has its own noise."""

    SHIFT = 0
    TURN = 1
    STRAIN = 2
    TWIST = 3  # torsions, and the flexing of rings


class Motions(NamedTuple):
    """m directions in which a crystal changes. Each has unit length in one asymmetric unit."""

    kinds: Ints  # (m,)
    strains: Floats  # (m, 3, 3) of the cell, and of all that it holds
    displacements: Floats  # (m, atoms, 3) in Å, on top of the strain

    @property
    def reaches(self) -> Floats:
        """(m,) about how far (Å) an atom moves, at most, against its neighbours."""
        by_strain = _LEVER * np.abs(self.strains).max(axis=(1, 2))
        return np.where(self.kinds == Kind.STRAIN, by_strain, np.linalg.norm(self.displacements, axis=2).max(axis=1))


def motions(crystal: Crystal) -> Motions:
    """Independent motions of the cell around rigid molecules, of the molecules as wholes, and within the molecules."""
    symmetry = _Symmetry(crystal)
    molecules = crystal.molecules()
    labels = [int(crystal.symmetry.similar[atoms].min()) for atoms in molecules]
    distinct = [molecules[place] for place in np.unique(labels, return_index=True)[1]]
    found = [_strains(crystal, symmetry)]
    taken = np.tile(np.eye(3), len(crystal)) / np.sqrt(len(crystal))  # moving everything changes nothing
    length = np.sqrt(len(crystal) / asymmetric_atoms(crystal))
    for kind, fields_of in ((Kind.SHIFT, _shifts), (Kind.TURN, _turns), (Kind.TWIST, _twists)):
        fields = []
        for atoms in distinct:
            for own in fields_of(crystal, atoms):
                field = np.zeros((len(crystal), 3))
                field[atoms] = own
                fields.append(symmetry.of_vectors(field).ravel() * np.sqrt(symmetry.order))
        basis = _independent(np.reshape(fields, (len(fields), taken.shape[1])), taken)
        taken = np.vstack([taken, basis])
        displacements = length * basis.reshape(len(basis), len(crystal), 3)
        found.append(Motions(np.full(len(basis), kind), np.zeros((len(basis), 3, 3)), displacements))
    return Motions(*map(np.concatenate, zip(*found, strict=True)))


def asymmetric_atoms(crystal: Crystal) -> float:
    """The atoms in one asymmetric unit."""
    if crystal.z and crystal.z_prime:
        return len(crystal) * crystal.z_prime / crystal.z
    return len(np.unique(crystal.symmetry.similar))


def moved(crystal: Crystal, strain: Floats, displacements: Floats) -> Crystal:
    """The crystal after a small amount of one of its motions, with the same bonds and symmetry."""
    stretch = np.eye(3) + strain
    new = Crystal(crystal.cell @ stretch, crystal.positions @ stretch + displacements, crystal.numbers)
    bonding = crystal.bonding
    vectors = bonding.vectors @ stretch + displacements[bonding.atoms] - displacements[_sources(crystal)]
    new.__dict__["bonding"] = bonding._replace(vectors=vectors)
    new.__dict__["symmetry"] = crystal.symmetry._replace(equivalent=crystal.symmetry.similar)
    return new


def energy_slopes(crystal: Crystal, along: Motions, forces: Floats | None, stress: Floats | None) -> Floats:
    """(motions,) the derivative of the energy per atom in eV, NaN where what it needs is missing.

    Args:
        crystal: The structure.
        along: Its motions.
        forces: (atoms, 3) in eV/Å.
        stress: (6,) in eV/Å³, with ASE's sign and order.
    """
    tensor = np.full((3, 3), np.nan) if stress is None else stress[_VOIGT]
    by_strain = volume(crystal.cell) * np.tensordot(along.strains, tensor)
    by_forces = -np.tensordot(along.displacements, np.full((len(crystal), 3), np.nan) if forces is None else forces)
    total = np.where(along.kinds == Kind.STRAIN, by_strain, 0)
    total += np.where(along.displacements.any(axis=(1, 2)), by_forces, 0)
    return np.asarray(total / len(crystal))


class _Symmetry:
    """Averages over a crystal's operations."""

    def __init__(self, crystal: Crystal) -> None:
        operations = crystal.symmetry
        basis = reduced_cell(crystal.cell)
        fractions = crystal.positions @ inverse(basis)
        tree = KDTree(fractions % 1 % 1, boxsize=1)  # a tiny negative fraction first rounds to 1
        self.rotations = inverse(basis) @ operations.rotations.swapaxes(1, 2) @ basis  # of row vectors
        self.images = [
            tree.query(fractions @ rotation.T + translation)[1]
            for rotation, translation in zip(operations.rotations, operations.translations, strict=True)
        ]
        self.translated = operations.translated
        self.copies = len(crystal) // len(np.unique(self.translated))
        self.order = len(self.images) * self.copies

    def of_vectors(self, field: Floats) -> Floats:
        """The symmetric part of a vector (atoms, 3) on each atom."""
        total = np.zeros(field.shape)
        for rotation, image in zip(self.rotations, self.images, strict=True):
            np.add.at(total, self.translated[image], field @ rotation)
        return np.asarray(total[self.translated] / self.order)

    def of_tensor(self, tensor: Floats) -> Floats:
        """The symmetric part of a (3, 3) tensor."""
        return np.asarray(np.mean(self.rotations.swapaxes(1, 2) @ tensor @ self.rotations, axis=0))


def _independent(fields: Floats, taken: Floats) -> Floats:
    """An orthonormal basis of what the rows of `fields` add to the orthonormal rows of `taken`."""
    _, sizes, basis = np.linalg.svd(fields - fields @ taken.T @ taken, full_matrices=False)
    return np.asarray(basis[sizes > _NEGLIGIBLE])


def _strains(crystal: Crystal, symmetry: _Symmetry) -> Motions:
    units = np.eye(9).reshape(9, 3, 3)
    allowed = np.array([symmetry.of_tensor((unit + unit.T) / 2).ravel() for unit in units])
    from_centres = np.zeros((len(crystal), 3))
    for atoms in crystal.molecules():
        from_centres[atoms] = _centred(crystal, atoms)
    strains = _independent(allowed, np.empty((0, 9))).reshape(-1, 3, 3) / np.sqrt(asymmetric_atoms(crystal))
    return Motions(np.full(len(strains), Kind.STRAIN), strains, displacements=-from_centres @ strains)


def _centred(crystal: Crystal, atoms: Ints) -> Floats:
    return np.asarray(crystal.positions[atoms] - crystal.positions[atoms].mean(axis=0))


def _shifts(_crystal: Crystal, atoms: Ints) -> Floats:
    return np.repeat(np.eye(3)[:, None], len(atoms), axis=1) / np.sqrt(len(atoms))


def _turns(crystal: Crystal, atoms: Ints) -> Floats:
    turns = np.cross(np.eye(3)[:, None], _centred(crystal, atoms)).reshape(3, -1)
    return _independent(turns, np.empty((0, turns.shape[1]))).reshape(-1, len(atoms), 3)


def _twists(crystal: Crystal, atoms: Ints) -> Floats:
    """(motions, atoms, 3) all that keep a molecule's bond lengths and flat parts, and hardly bend its angles."""
    if len(atoms) > _MOST_TO_TWIST:
        return np.empty((0, len(atoms), 3))
    bonded = np.zeros((len(atoms), len(atoms)), bool)
    sources = _sources(crystal)
    own = np.isin(sources, atoms)
    bonded[atoms.searchsorted(sources[own]), atoms.searchsorted(crystal.bonding.atoms[own])] = True
    positions = crystal.positions[atoms]
    constraints = [_BOND_STIFFNESS * _length_gradient(positions, *pair) for pair in np.argwhere(np.triu(bonded))]
    constraints += [_length_gradient(positions, *pair) for pair in np.argwhere(np.triu(bonded @ bonded, 1))]
    flat = [corners for corners in _quartets(bonded) if _is_flat(positions[corners])]
    constraints += [_volume_gradient(positions, corners) for corners in flat]
    matrix = np.reshape(constraints, (len(constraints), positions.size))
    largest = np.linalg.norm(matrix, 2) if len(matrix) else 1.0
    return np.asarray(null_space(matrix, rcond=_STIFF / largest).T.reshape(-1, len(atoms), 3))


def _is_flat(corners: Floats) -> bool:
    edges = corners[1:] - corners[0]
    return bool(abs(np.linalg.det(edges)) < _FLAT * np.linalg.norm(edges, axis=1).min() ** 3)


def _quartets(bonded: Floats) -> list[list[int]]:
    """Each atom of three bonds with its neighbours, and the dihedrals about a ring's bonds between such atoms."""
    degrees = bonded.sum(axis=1)
    neighbours = [np.flatnonzero(row).tolist() for row in bonded]
    quartets = [[atom, *neighbours[atom]] for atom in np.flatnonzero(degrees == 3)]
    potentials = np.linalg.pinv(np.diag(degrees) - bonded, hermitian=True)
    for a, b in np.argwhere(np.triu(bonded)):
        resistance = potentials[a, a] + potentials[b, b] - 2 * potentials[a, b]
        if resistance < _IN_RING and max(degrees[a], degrees[b]) <= 3:
            ends = sorted({*neighbours[a], *neighbours[b]} - {a, b})
            quartets += [[a, b, *pair] for pair in combinations(ends, 2)]
    return quartets


def _length_gradient(positions: Floats, a: int, b: int) -> Floats:
    gradient = np.zeros(positions.shape)
    gradient[b] = (positions[b] - positions[a]) / np.linalg.norm(positions[b] - positions[a])
    gradient[a] = -gradient[b]
    return gradient


def _volume_gradient(positions: Floats, corners: list[int]) -> Floats:
    gradient = np.zeros(positions.shape)
    edges = positions[corners[1:]] - positions[corners[0]]
    gradient[corners[1:]] = np.cross(edges[[1, 2, 0]], edges[[2, 0, 1]])
    gradient[corners[0]] = -gradient.sum(axis=0)
    return gradient


def _sources(crystal: Crystal) -> Ints:
    """(bonds,) the atom at which each entry of the bond list starts."""
    return np.repeat(np.arange(len(crystal)), np.diff(crystal.bonding.starts))

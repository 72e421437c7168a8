"""A crystal of rigid molecules, in a primitive cell."""

from typing import NamedTuple

import numpy as np
from ase.geometry import minkowski_reduce


class Packing(NamedTuple):
    """Independent molecule m has its atoms at `body @ orientations[m] + centres[m]`.

    Operation g takes fractional coordinates f to `f @ rotations[g] + translations[g]`. The first is the identity.
    """

    cell: np.ndarray  # (3, 3) Å
    centres: np.ndarray  # (molecules, 3) Å
    orientations: np.ndarray  # (molecules, 3, 3)
    rotations: np.ndarray  # (operations, 3, 3)
    translations: np.ndarray  # (operations, 3)


def make_packing(*fields: np.ndarray) -> Packing:
    """A packing whose arrays all have one layout, so that the kernels compile once."""
    return Packing(*(np.ascontiguousarray(field, dtype=float) for field in fields))


def molecules_in_cell(packing: Packing) -> int:
    return len(packing.centres) * len(packing.rotations)


def volume_per_molecule(packing: Packing) -> float:
    return abs(np.linalg.det(packing.cell)) / molecules_in_cell(packing)


def cartesian_rotations(packing: Packing) -> np.ndarray:
    return np.linalg.inv(packing.cell) @ packing.rotations @ packing.cell


def strain_basis(packing: Packing) -> np.ndarray:
    """An orthonormal basis of the strains that keep the space group, (strains, 3, 3)."""
    turns = cartesian_rotations(packing)
    average = np.einsum("gia,gjb->ijab", turns, turns) / len(turns)
    projector = (average + average.transpose(0, 1, 3, 2)).reshape(9, 9) / 2
    values, vectors = np.linalg.eigh(projector)
    return np.ascontiguousarray(vectors.T[values > 0.5].reshape(-1, 3, 3))


def in_basis(packing: Packing, change: np.ndarray) -> Packing:
    """The same crystal with the cell `change @ cell`, which must span the crystal's lattice."""
    inverse = np.linalg.inv(change)
    rotations = np.rint(change @ packing.rotations @ inverse)
    translations = packing.translations @ inverse % 1
    return make_packing(change @ packing.cell, packing.centres, packing.orientations, rotations, translations)


def reduced(packing: Packing) -> Packing:
    """The same crystal in a right-handed cell with the shortest edges."""
    change = minkowski_reduce(packing.cell)[1]
    return in_basis(packing, change * np.sign(np.linalg.det(change @ packing.cell)))


def without_symmetry(packing: Packing) -> Packing:
    """The same crystal in P1, every molecule of the cell independent."""
    turns = cartesian_rotations(packing)
    centres = packing.centres @ turns + (packing.translations @ packing.cell)[:, None]
    orientations = packing.orientations @ turns[:, None]
    return make_packing(
        packing.cell, centres.reshape(-1, 3), orientations.reshape(-1, 3, 3), np.eye(3)[None], np.zeros((1, 3))
    )


def atom_positions(packing: Packing, body: np.ndarray) -> np.ndarray:
    """Cartesian positions in the independent molecules, (molecules, atoms, 3)."""
    return body @ packing.orientations + packing.centres[:, None]

"""What a picture of a crystal shows: whole molecules around the cell, their bonds and hydrogen bonds."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mfnb.core.arrays import Floats, Ints
from mfnb.core.neighbours import inverse, neighbour_list, reduced_cell
from mfnb.crystals.crystal import Crystal

_ACCEPTORS = (7, 8, 9, 17)
_LONGEST = 2.5  # Å from the hydrogen to the acceptor
_STRAIGHTNESS = -0.5  # the cosine at the hydrogen, which is 120°


class Scene(NamedTuple):
    """`positions` (atoms, 3) in Å with their `numbers`; `bonds` and `hydrogen_bonds` (n, 2) of atom indices.

    The first `shown` atoms are the crystal's. The others only mark where hydrogen bonds lead out of the picture.
    """

    cell: Floats
    positions: Floats
    numbers: Ints
    bonds: Ints
    hydrogen_bonds: Ints
    shown: int


def build_scene(crystal: Crystal, repeats: int = 1) -> Scene:
    """`repeats` cells along each axis, holding the molecules whose centres lie in them.

    A cell too skewed to make sense of is shown reduced.
    """
    reduced, bonding = reduced_cell(crystal.cell), crystal.bonding
    cell = reduced if np.linalg.norm(crystal.cell) > 2.5 * np.linalg.norm(reduced) else crystal.cell
    fractions = crystal.positions @ inverse(cell)
    part = bonding.molecule if bonding.is_molecular else np.arange(len(crystal))
    centres = np.column_stack([np.bincount(part, axis) / np.bincount(part) for axis in fractions.T])
    home = (fractions - np.floor(centres + 1e-4)[part]) @ cell
    shifts = np.array(list(product(range(repeats), repeat=3))) @ cell
    positions, numbers = (shifts[:, None] + home).reshape(-1, 3), np.tile(crystal.numbers, len(shifts))

    tree, offsets = KDTree(positions), len(crystal) * np.arange(len(shifts))[:, None]

    def follow(sources: Ints, vectors: Floats) -> tuple[Ints, Floats]:
        """Each link in every cell, and where it ends. A link that leaves the picture ends at `len(positions)`."""
        starts = (sources + offsets).ravel()
        ends = positions[starts] + np.tile(vectors, (len(shifts), 1))
        return np.column_stack([starts, tree.query(ends, distance_upper_bound=0.1)[1]]), ends

    bonds, _ = follow(np.repeat(np.arange(len(crystal)), np.diff(bonding.starts)), bonding.vectors)
    hydrogens, acceptors, vectors = hydrogen_bonds(crystal)
    contacts, ends = follow(np.r_[hydrogens, acceptors], np.vstack([vectors, -vectors]))
    leaving = contacts[:, 1] == len(positions)
    contacts[leaving, 1] += np.arange(leaving.sum())
    return Scene(
        cell,
        np.vstack([positions, ends[leaving]]),
        np.r_[numbers, np.ones(leaving.sum(), int)],
        bonds[(bonds[:, 0] < bonds[:, 1]) & (bonds[:, 1] < len(positions))],
        contacts[contacts[:, 0] < contacts[:, 1]],
        len(positions),
    )


def hydrogen_bonds(crystal: Crystal) -> tuple[Ints, Ints, Floats]:
    """The hydrogen, the acceptor, and the vector (Å) from one to the other, of each hydrogen bond of the cell."""
    bonding, numbers = crystal.bonding, crystal.numbers
    bonded = np.flatnonzero((numbers == 1) & (np.diff(bonding.starts) > 0))
    polar = bonded[np.isin(numbers[bonding.atoms[bonding.starts[bonded]]], _ACCEPTORS)]
    starts, atoms, vectors = neighbour_list(crystal.cell, crystal.positions, polar, _LONGEST)
    hydrogens = np.repeat(polar, np.diff(starts))
    back = bonding.vectors[bonding.starts[hydrogens]]
    cosines = np.einsum("ij,ij->i", vectors, back) / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(back, axis=1))
    kept = np.isin(numbers[atoms], _ACCEPTORS) & (cosines < _STRAIGHTNESS)
    return hydrogens[kept], atoms[kept], vectors[kept]

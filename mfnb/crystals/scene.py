"""What a picture of a crystal shows: whole molecules around the cell, their bonds and hydrogen bonds."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mfnb.core.arrays import Floats, Ints
from mfnb.core.neighbours import inverse, neighbour_list, reduced_cell
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import BOND_REACH
from mfnb.crystals.matching import Overlay

_ACCEPTORS = (7, 8, 9, 17)
_LONGEST = 2.5  # Å from the hydrogen to the acceptor
_STRAIGHTNESS = -0.5  # the cosine at the hydrogen, which is 120°
_MOST_SKEW = 2.5  # how much longer a cell's edges may be than those of its reduced cell
_ON_A_FACE = 1e-4  # of an edge; a centre this near to a face counts as on it
_SAME_PLACE = 0.1  # Å


class Scene(NamedTuple):
    """`positions` (atoms, 3) in Å with their `numbers`; `bonds` and `hydrogen_bonds` (n, 2) of atom indices.

    The first `shown` atoms are the crystal's. The others are the molecules that its hydrogen bonds lead to or, in an
    overlay, the second crystal. An overlay has no `cell`.
    """

    cell: Floats | None
    positions: Floats
    numbers: Ints
    bonds: Ints
    hydrogen_bonds: Ints
    shown: int


class _Links(NamedTuple):
    """Directed links of a crystal: from the atoms `sources`, along `vectors` (Å), to images of the atoms `targets`."""

    sources: Ints
    targets: Ints
    vectors: Floats


def build_scene(crystal: Crystal, repeats: int = 1) -> Scene:
    """A picture of a `crystal`: `repeats` cells along each axis, with the molecules whose centres lie in them.

    A cell too skewed to make sense of is shown reduced.
    """
    bonding = crystal.bonding
    reduced = reduced_cell(crystal.cell)
    cell = reduced if np.linalg.norm(crystal.cell) > _MOST_SKEW * np.linalg.norm(reduced) else crystal.cell
    fractions = crystal.positions @ inverse(cell)
    part = bonding.molecule if bonding.is_molecular else np.arange(len(crystal))
    centres = np.column_stack([np.bincount(part, axis) / np.bincount(part) for axis in fractions.T])
    home = (fractions - np.floor(centres + _ON_A_FACE)[part]) @ cell
    shifts = np.array(list(product(range(repeats), repeat=3))) @ cell
    positions = (shifts[:, None] + home).reshape(-1, 3)
    atoms = np.tile(np.arange(len(crystal)), len(shifts))
    shown = len(atoms)

    hydrogens, acceptors, vectors = hydrogen_bonds(crystal)
    contacts = _Links(np.r_[hydrogens, acceptors], np.r_[acceptors, hydrogens], np.vstack([vectors, -vectors]))
    starts, links = _images(contacts, atoms)
    targets = contacts.targets[links]
    ends = positions[starts] + contacts.vectors[links]
    steps = np.rint((ends - home[targets]) @ inverse(cell)).astype(np.int64)
    leaves = ((steps < 0) | (steps >= repeats)).any(axis=1)
    for molecule, *step in np.unique(np.column_stack([part[targets], steps])[leaves], axis=0):
        members = np.flatnonzero(part == molecule)
        positions = np.vstack([positions, home[members] + step @ cell])
        atoms = np.r_[atoms, members]

    bonds = _Links(np.repeat(np.arange(len(crystal)), np.diff(bonding.starts)), bonding.atoms, bonding.vectors)
    contact_pairs = _pairs(contacts, atoms, positions)
    return Scene(
        cell=cell,
        positions=positions,
        numbers=crystal.numbers[atoms],
        bonds=_pairs(bonds, atoms, positions),
        hydrogen_bonds=contact_pairs[contact_pairs[:, 0] < shown],
        shown=shown,
    )


def _images(links: _Links, atoms: Ints) -> tuple[Ints, Ints]:
    """Every link at every image of its source: the image's place in `atoms`, and the link's number."""
    images = pd.DataFrame({"atom": atoms, "place": np.arange(len(atoms))})
    found = images.merge(pd.DataFrame({"atom": links.sources, "link": np.arange(len(links.sources))}))
    return found["place"].to_numpy(), found["link"].to_numpy()


def _pairs(links: _Links, atoms: Ints, positions: Floats) -> Ints:
    """(n, 2) the links that have both ends in the picture, each once and with its lower index first."""
    starts, numbers = _images(links, atoms)
    _, ends = KDTree(positions).query(positions[starts] + links.vectors[numbers], distance_upper_bound=_SAME_PLACE)
    return np.column_stack([starts, ends])[(starts < ends) & (ends < len(positions))]


def overlay_scene(overlay: Overlay) -> Scene:
    """A picture of the two clusters of an `overlay`.

    Where packings differ, a molecule's atoms are paired with stray ones of several others. Those are left out.
    """
    sides = (overlay.first_positions, overlay.second_positions)
    bonds = [_bonds_within(overlay, positions) for positions in sides]
    true_bonds = max(bonds, key=len)  # one side is a real cluster, and the other holds its partners
    broken = [[overlay.molecules[atom] for atom, _ in own ^ true_bonds] for own in bonds]
    whole = [~np.isin(overlay.molecules, molecules) for molecules in broken]
    clusters = [(positions[kept], overlay.numbers[kept]) for positions, kept in zip(sides, whole, strict=True)]
    shown = int(whole[0].sum())
    return Scene(
        cell=None,
        positions=np.vstack([positions for positions, _ in clusters]),
        numbers=np.concatenate([numbers for _, numbers in clusters]),
        bonds=np.vstack([_bonds(*clusters[0]), shown + _bonds(*clusters[1])]),
        hydrogen_bonds=np.empty((0, 2), np.int64),
        shown=shown,
    )


def _bonds(positions: Floats, numbers: Ints) -> Ints:
    """(n, 2) the bonded pairs of a cluster."""
    reach = BOND_REACH[numbers]
    near = KDTree(positions).query_pairs(2 * reach.max(initial=0), output_type="ndarray")
    lengths = np.linalg.norm(positions[near[:, 0]] - positions[near[:, 1]], axis=1)
    return np.asarray(near[(lengths > _SAME_PLACE) & (lengths < reach[near].sum(axis=1))])


def _bonds_within(overlay: Overlay, positions: Floats) -> set[tuple[int, int]]:
    """The bonds within the molecules of an overlay, with their atoms at these positions."""
    molecules = overlay.molecules
    return {(i, j) for i, j in _bonds(positions, overlay.numbers).tolist() if molecules[i] == molecules[j]}


def hydrogen_bonds(crystal: Crystal) -> tuple[Ints, Ints, Floats]:
    """The hydrogen, the acceptor, and the vector (Å) from one to the other, of each hydrogen bond of the cell."""
    bonding = crystal.bonding
    numbers = crystal.numbers
    bonded = np.flatnonzero((numbers == 1) & (np.diff(bonding.starts) > 0))
    polar = bonded[np.isin(numbers[bonding.atoms[bonding.starts[bonded]]], _ACCEPTORS)]
    starts, atoms, vectors = neighbour_list(crystal.cell, crystal.positions, polar, _LONGEST)
    hydrogens = np.repeat(polar, np.diff(starts))
    back = bonding.vectors[bonding.starts[hydrogens]]
    cosines = np.einsum("ij,ij->i", vectors, back) / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(back, axis=1))
    kept = np.isin(numbers[atoms], _ACCEPTORS) & (cosines < _STRAIGHTNESS)
    return hydrogens[kept], atoms[kept], vectors[kept]

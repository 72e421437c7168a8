"""A structure's symmetry operations and its space group."""

from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.graphs import first_copies
from mfnb.core.neighbours import inverse, reduced_cell
from mfnb.core.operations import NEARLY, find_operations
from mfnb.crystals.cells import volume

TOLERANCE = 0.01  # Å; spglib's symprec
_MOST_CENTRINGS = 4


class Symmetry(NamedTuple):
    """Operations in fractions of the reduced `basis`; see `find_operations`."""

    basis: Floats
    rotations: Floats
    translations: Floats
    equivalent: Ints
    doubtful: bool

    def centrings(self) -> Floats:
        """(n, 3) the pure translations, zero included."""
        return self.translations[np.einsum("nii->n", self.rotations) == 3]


def find_symmetry(cell: Floats, positions: Floats, kinds: Ints) -> Symmetry:
    """The operations that map atoms onto atoms of their kind."""
    basis = reduced_cell(cell)
    return Symmetry(basis, *find_operations(basis, positions, kinds.astype(np.int64, copy=False)))


def space_group_number(symmetry: Symmetry, positions: Floats, numbers: Ints) -> int:
    """spglib's number. Where the operations of a primitive cell are beyond doubt, it need only name them."""
    import spglib

    if not symmetry.doubtful and 1 < len(symmetry.centrings()) <= _MOST_CENTRINGS:
        cell, atoms = _primitive_cell(symmetry), np.arange(len(numbers))
        kept = first_copies(cell, positions, numbers, atoms, NEARLY) == atoms
        positions, numbers = positions[kept], numbers[kept]
        symmetry = find_symmetry(cell, positions, numbers)
    basis, rotations, translations, _, doubtful = symmetry
    found: Any = None
    with suppress(spglib.SpglibError):
        if not doubtful and len(symmetry.centrings()) == 1:
            found = spglib.get_spacegroup_type_from_symmetry(rotations, translations, basis, TOLERANCE)
        structure: Any = (basis, positions @ inverse(basis), numbers)
        found = found or spglib.get_symmetry_dataset(structure, TOLERANCE)
    return int(found.number) if found else 1


def _primitive_cell(symmetry: Symmetry) -> Floats:
    """Three centrings or cell vectors that span the smallest cell, or the cell itself if no three do."""
    count = len(centrings := symmetry.centrings())
    steps = np.rint(count * (centrings - np.rint(centrings))) / count
    triples = map(np.array, combinations([*steps[steps.any(axis=1)], *np.eye(3)], 3))
    triple = next((triple for triple in triples if abs(count * volume(triple) - 1) < 1e-6), np.eye(3))
    return np.asarray(np.sign(np.linalg.det(triple)) * triple @ symmetry.basis)  # the handedness stays

"""The loops of the structure checks. Bonds and neighbours are as `neighbour_list` gives them."""

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.jit import compiled, inlined

_CLASH, _HYDROGEN_CLASH = 0.68, 0.5  # of the contact distance
_SHORT_BOND = 0.68  # of the sum of covalent radii


@inlined
def _length(vector: Floats) -> float:
    return float(np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2))


@compiled
def bare_atoms(starts: Ints, atoms: Ints, vectors: Floats, numbers: Ints, axes: Floats, is_molecular: bool) -> Bools:
    """(atoms,) carbon whose bonds all lean one way, and oxygen that is alone or hangs by a long bond from carbon.

    `axes` (atoms, 3) sums each atom's unit bond vectors.
    """
    bare = np.zeros(len(numbers), np.bool_)
    for i in range(len(numbers)):
        degree = starts[i + 1] - starts[i]
        only_bond = _length(vectors[starts[i]]) if degree == 1 else np.nan
        if numbers[i] == 6:
            bare[i] = degree < 4 and _length(axes[i]) > 0.8 and not only_bond < 1.25
        elif numbers[i] == 8:
            bare[i] = (degree == 0 and is_molecular) or (only_bond > 1.38 and numbers[atoms[starts[i]]] == 6)
    return bare


@compiled
def worst_clash(
    neighbours: tuple[Ints, Ints, Floats], centres: Ints, positions: Floats, numbers: Ints, owner: Ints, radii: Floats
) -> tuple[int, int, float]:
    """The two atoms that are furthest under their least distance, and their distance in Å; -1 if none are.

    `owner` is an atom's molecule, or -1 for a metal ion or a framework. `radii` (2, elements) are covalent and contact.
    """
    starts, atoms, vectors = neighbours
    worst, first, second, distance = 1.0, -1, -1, 0.0
    for c in range(len(centres)):
        for p in range(starts[c], starts[c + 1]):
            i, j, gap = centres[c], atoms[p], 0.0
            for k in range(3):
                gap += abs(positions[j, k] - positions[i, k] - vectors[p, k])
            apart = min(owner[i], owner[j]) >= 0 and (owner[i] != owner[j] or gap > 0.1)
            share = (_HYDROGEN_CLASH if (numbers[i] == 1) != (numbers[j] == 1) else _CLASH) if apart else _SHORT_BOND
            closeness = _length(vectors[p]) / (share * (radii[int(apart), numbers[i]] + radii[int(apart), numbers[j]]))
            if closeness < worst:
                worst, first, second, distance = closeness, i, j, _length(vectors[p])
    return first, second, distance


@compiled
def bond_kinds(
    starts: Ints, atoms: Ints, vectors: Floats, classes: Ints, equivalent: Ints
) -> tuple[Ints, Ints, Floats]:
    """For the bonds of one atom of each equivalent set: a label of both classes, the atoms (2,) and the length."""
    labels, ends, lengths = np.empty(len(atoms), np.uint64), np.empty((len(atoms), 2), np.int64), np.empty(len(atoms))
    found = 0
    for i in range(len(classes)):
        for p in range(starts[i], starts[i + 1] if equivalent[i] == i else 0):
            if classes[i] <= classes[atoms[p]]:
                labels[found], lengths[found] = np.uint64(3) * classes[i] + classes[atoms[p]], _length(vectors[p])
                ends[found, 0], ends[found, 1] = i, atoms[p]
                found += 1
    return labels[:found].copy(), ends[:found].copy(), lengths[:found].copy()

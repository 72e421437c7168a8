"""Distances to neighbouring molecules, which tell most packings apart at little cost."""

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.clusters import centroids, nearest_molecules, split_molecules
from mfnb.core.jit import compiled
from mfnb.core.partners import number_classes
from mfnb.core.skeletons import Skeleton, grouped

CLASSES = 3  # of atoms
SHELLS = 16  # distances in each list
_STRETCH = 4  # distances that one summary stands for
_PER_SHELL = 2  # neighbours; most come in pairs at one distance


@compiled
def _shells(basis: Floats, positions: Floats, starts: Ints, weights: Floats) -> Floats:
    """(SHELLS,) the rising shortest distances from one group of atoms to the others, averaged with `weights`."""
    groups = split_molecules(positions, starts)
    means = np.zeros(SHELLS)
    for centre in range(len(weights)):
        if weights[centre] > 0:
            contacts = nearest_molecules(basis, groups, centre, 1 + SHELLS * _PER_SHELL).contacts
            for place in range(SHELLS * _PER_SHELL):
                means[place // _PER_SHELL] += weights[centre] * contacts[1 + place] / _PER_SHELL
    return means


@compiled
def neighbour_distances(skeleton: Skeleton) -> Floats:
    """(1 + CLASSES, SHELLS) in Å: between centroids of molecules, then between their nearest atoms of each class.

    The rarest classes are taken, and the molecules that hold the first. Colours break ties, so crystals of one
    compound take the same ones. Where there are too few classes, they are repeated.
    """
    colours = skeleton.colours[-1]
    order, class_starts = grouped(number_classes(colours, colours[:0])[0])
    ranks = np.empty(len(class_starts) - 1)
    for group in range(len(ranks)):
        ranks[group] = class_starts[group + 1] - class_starts[group] + colours[order[class_starts[group]]] / 2.0**64
    rarest = np.argsort(ranks)
    distances = np.empty((1 + CLASSES, SHELLS))
    for place in range(CLASSES):
        group = rarest[place % len(rarest)]
        members = order[class_starts[group] : class_starts[group + 1]]
        hosts = np.empty(len(members), np.int64)  # the molecules that hold any
        starts = np.empty(len(members) + 1, np.int64)
        weights = np.zeros(len(members))
        count = 0
        molecule = 0
        for member in range(len(members)):
            while skeleton.starts[molecule + 1] <= members[member]:
                molecule += 1
            if count == 0 or hosts[count - 1] != molecule:
                hosts[count] = molecule
                starts[count] = member
                count += 1
            weights[count - 1] += skeleton.copies[members[member]] / len(members)
        starts[count] = len(members)
        own = _shells(skeleton.basis, skeleton.positions[members], starts[: count + 1], weights[:count])
        for shell in range(SHELLS):
            distances[1 + place, shell] = own[shell]
        if place == 0:
            middles = centroids(skeleton.positions, skeleton.starts)[hosts[:count]]
            own = _shells(skeleton.basis, middles, np.arange(count + 1), weights[:count])
            for shell in range(SHELLS):
                distances[0, shell] = own[shell]
    return distances


@compiled
def summaries(keys: Floats) -> Floats:
    """(parts, keys) scaled sums over stretches of each key, which lie no farther apart than the keys do.

    A key is a label and then the flattened `neighbour_distances`.
    """
    sums = np.zeros(((keys.shape[1] - 1) // _STRETCH, len(keys)), np.float32)
    for row in range(len(keys)):
        for part in range(len(sums)):
            total = 0.0
            for entry in range(1 + part * _STRETCH, 1 + (part + 1) * _STRETCH):
                total += keys[row, entry]
            sums[part, row] = total / np.sqrt(_STRETCH)
    return sums


@compiled
def keys_within(keys: Floats, rows: Ints, sums: Floats, first: int, key: Floats, reach: float) -> Ints:
    """Those of `rows[first:]` whose keys have the label of `key`, and distances within an rms of `reach` (Å) of its.

    `sums[:, place]` holds the `summaries` of `keys[rows[place]]`; they rule out most rows in about a nanosecond.
    """
    limit = reach**2 * (len(key) - 1)
    own = summaries(key.reshape(1, -1))
    squares = np.zeros(len(rows) - first, np.float32)
    for part in range(len(sums)):
        others = sums[part, first : len(rows)]
        value = own[part, 0]
        for place in range(len(squares)):
            squares[place] += (others[place] - value) ** 2
    near = np.empty(len(squares), np.int64)
    found = 0
    for place in range(len(squares)):
        row = rows[first + place]
        if squares[place] <= limit and keys[row, 0] == key[0]:
            square = np.float32(0)
            for entry in range(len(key)):
                square += (keys[row, entry] - key[entry]) ** 2
            near[found] = row
            if square <= limit:
                found += 1
    return near[:found].copy()

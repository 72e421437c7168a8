"""Distances between like atoms of neighbouring molecules, which tell most packings apart at little cost."""

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.clusters import SPHERE, images_within, spacing
from mfnb.core.jit import compiled
from mfnb.core.partners import number_classes
from mfnb.core.skeletons import Skeleton, grouped

SHELLS = 12  # distances for each class of atom


@compiled
def _like_distances(skeleton: Skeleton, members: Ints) -> Floats:
    """(SHELLS,) rising distances in Å from the atoms `members`, all of one class, to like atoms in other molecules.

    They are averaged over the members and, where a molecule holds n members, over each n distances in turn.
    """
    points = skeleton.positions[members]
    molecule = np.empty(len(members), np.int64)
    hosts = 0
    current = 0
    for member in range(len(members)):
        while skeleton.starts[current + 1] <= members[member]:
            current += 1
        molecule[member] = current
        hosts += member == 0 or current != molecule[member - 1]
    each = round(len(members) / hosts)
    wanted = SHELLS * each
    radius = 1.15 * spacing(skeleton.basis, len(members)) * ((wanted + each) / SPHERE) ** (1 / 3)
    means = np.zeros(SHELLS)
    for member in range(len(members)):
        share = skeleton.copies[members[member]] / (len(members) * each)
        while share > 0:
            which, vectors = images_within(skeleton.basis, points, points[member], radius)
            lengths = np.empty(len(which))
            found = 0
            for image in range(len(which)):
                shift = 0.0
                square = 0.0
                for k in range(3):
                    shift += abs(points[member, k] + vectors[image, k] - points[which[image], k])
                    square += vectors[image, k] ** 2
                lengths[found] = np.sqrt(square)
                found += molecule[which[image]] != molecule[member] or shift > 0.5  # no cell edge is so short
            if found >= wanted:
                order = np.argsort(lengths[:found])
                for place in range(wanted):
                    means[place // each] += share * lengths[order[place]]
                break
            radius *= 1.2
    return means


@compiled
def class_distances(skeleton: Skeleton, count: int) -> Floats:
    """(count, SHELLS) distances in Å for `count` classes of atoms, with zeros where there are fewer classes.

    The rarest classes are taken. Their colours break ties, so crystals of one compound take the same ones.
    """
    colours = skeleton.colours[-1]
    order, starts = grouped(number_classes(colours, colours[:0])[0])
    ranks = np.empty(len(starts) - 1)
    for group in range(len(ranks)):
        ranks[group] = starts[group + 1] - starts[group] + colours[order[starts[group]]] / 2.0**64
    chosen = np.argsort(ranks)[:count]
    distances = np.zeros((count, SHELLS))
    for place, group in enumerate(chosen):
        own = _like_distances(skeleton, order[starts[group] : starts[group + 1]])
        for shell in range(SHELLS):
            distances[place, shell] = own[shell]
    return distances

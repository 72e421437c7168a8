"""Cut a molecule and its nearest neighbours out of a crystal."""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled, inlined
from mfnb.core.neighbours import heights, inverse

_TIE = 2e-3  # Å; molecules whose distances differ by less are equally near, and enter a cluster together
_SPHERE = 4.19  # the volume of a sphere of radius 1


class Cluster(NamedTuple):
    """A molecule and those around it, nearest first."""

    positions: Floats  # (points, 3) in Å
    atoms: Ints  # (points,) the skeleton's atom of which each is an image
    starts: Ints  # (molecules + 1,) molecule m has the points starts[m]:starts[m + 1]
    contacts: Floats  # (molecules,) each one's shortest distance to the central one, in Å


class Molecules(NamedTuple):
    """The molecules of a cell, or other groups of its atoms. Lengths are in Å."""

    middles: Floats  # (molecules, 3) centroids
    offsets: Floats  # (atoms, 3) from its molecule's centroid to each atom
    starts: Ints  # (molecules + 1,) molecule m has the atoms starts[m]:starts[m + 1]
    radius: float  # the longest offset


class Neighbours(NamedTuple):
    """Images of molecules around a central one, by rising contact. It comes first itself."""

    molecules: Ints  # (images,)
    vectors: Floats  # (images, 3) between the centroids, in Å
    contacts: Floats  # (images,) the shortest distance between atoms, in Å


@inlined
def distance(first: Floats, i: int, second: Floats, j: int) -> float:
    """Between row `i` of one (n, 3) array and row `j` of another."""
    x = first[i, 0] - second[j, 0]
    y = first[i, 1] - second[j, 1]
    z = first[i, 2] - second[j, 2]
    return float(np.sqrt(x * x + y * y + z * z))


@compiled
def centroids(positions: Floats, starts: Ints) -> Floats:
    """(molecules, 3) the mean position of each molecule's atoms."""
    middles = np.zeros((len(starts) - 1, 3))
    for molecule in range(len(middles)):
        for atom in range(starts[molecule], starts[molecule + 1]):
            for k in range(3):
                middles[molecule, k] += positions[atom, k] / (starts[molecule + 1] - starts[molecule])
    return middles


@compiled
def split_molecules(positions: Floats, starts: Ints) -> Molecules:
    """Describe the molecules whose atoms are `positions[starts[m]:starts[m + 1]]`."""
    middles = centroids(positions, starts)
    offsets = np.empty((len(positions), 3))
    radius = 0.0
    for molecule in range(len(middles)):
        for atom in range(starts[molecule], starts[molecule + 1]):
            radius = max(radius, distance(positions, atom, middles, molecule))
            for k in range(3):
                offsets[atom, k] = positions[atom, k] - middles[molecule, k]
    return Molecules(middles=middles, offsets=offsets, starts=starts, radius=radius)


@compiled
def images_within(basis: Floats, points: Floats, centre: Floats, radius: float) -> tuple[Ints, Floats]:
    """Every image of `points` (n, 3) within `radius` of `centre` (3,): which point, and the vector to it."""
    reciprocal = inverse(basis)
    reach = radius / heights(basis)
    capacity = len(points) * int(2 * reach[0] + 2) * int(2 * reach[1] + 2) * int(2 * reach[2] + 2)
    which = np.empty(capacity, np.int64)
    vectors = np.empty((capacity, 3))
    own = np.empty(3)
    found = 0
    for point in range(len(points)):
        for k in range(3):
            own[k] = 0.0
            for j in range(3):
                own[k] += (points[point, j] - centre[j]) * reciprocal[j, k]
        for u in range(int(np.ceil(-own[0] - reach[0])), int(np.floor(reach[0] - own[0])) + 1):
            for v in range(int(np.ceil(-own[1] - reach[1])), int(np.floor(reach[1] - own[1])) + 1):
                for w in range(int(np.ceil(-own[2] - reach[2])), int(np.floor(reach[2] - own[2])) + 1):
                    square = 0.0
                    for k in range(3):
                        part = (own[0] + u) * basis[0, k] + (own[1] + v) * basis[1, k] + (own[2] + w) * basis[2, k]
                        vectors[found, k] = part
                        square += part * part
                    which[found] = point
                    found += square <= radius * radius
    return which[:found], vectors[:found]


@compiled
def spacing(basis: Floats, count: int) -> float:
    """The edge in Å of a cube that holds one of `count` things in the cell."""
    volume = 0.0
    for k in range(3):
        i = (k + 1) % 3
        j = (k + 2) % 3
        volume += basis[0, k] * (basis[1, i] * basis[2, j] - basis[1, j] * basis[2, i])
    return float((abs(volume) / count) ** (1 / 3))


@compiled
def _contacts(
    offsets: Floats, starts: Ints, centre: int, molecules: Ints, vectors: Floats, reach: float
) -> tuple[Floats, int]:
    """The shortest distance from molecule `centre` to each of `molecules`, and how many are within `reach`.

    `offsets` are the atoms' positions from their centroids, and `vectors` join the centroids. A distance that is
    plainly beyond `reach` is given as infinite.
    """
    contacts = np.full(len(molecules), np.inf)
    within = 0
    for image in range(len(molecules)):
        x = vectors[image, 0]
        y = vectors[image, 1]
        z = vectors[image, 2]
        apart = np.sqrt(x * x + y * y + z * z)
        front = 0.0  # how far the central molecule juts out towards the other, times `apart`
        for atom in range(starts[centre], starts[centre + 1]):
            front = max(front, offsets[atom, 0] * x + offsets[atom, 1] * y + offsets[atom, 2] * z)
        shortest = np.inf
        for other in range(starts[molecules[image]], starts[molecules[image] + 1]):
            other_x = offsets[other, 0] + x
            other_y = offsets[other, 1] + y
            other_z = offsets[other, 2] + z
            if other_x * x + other_y * y + other_z * z - front > (reach + _TIE) * apart + _TIE:
                continue
            for atom in range(starts[centre], starts[centre + 1]):
                square = (other_x - offsets[atom, 0]) ** 2 + (other_y - offsets[atom, 1]) ** 2
                shortest = min(shortest, square + (other_z - offsets[atom, 2]) ** 2)
        contacts[image] = np.sqrt(shortest)
        within += contacts[image] <= reach
    return contacts, within


@compiled
def with_ties(contacts: Floats, count: int) -> int:
    """How many of the rising `contacts` to take, if the first `count` are wanted and no tie may be split."""
    count = min(count, len(contacts))
    last = contacts[count - 1]
    while count < len(contacts) and contacts[count] < last + _TIE:
        count += 1
    return count


@compiled
def nearest_molecules(basis: Floats, molecules: Molecules, centre: int, size: int) -> Neighbours:
    """Molecule `centre` and those with the shortest contacts to it: `size` in all, and any that tie with the last."""
    middles = molecules.middles
    step = spacing(basis, len(middles))
    reach = max(1.05 * step * (size / _SPHERE) ** (1 / 3) - molecules.radius, 0.9 * step)  # a first guess
    while True:
        which, vectors = images_within(basis, middles, middles[centre], reach + _TIE + 2 * molecules.radius)
        contacts, within = _contacts(molecules.offsets, molecules.starts, centre, which, vectors, reach)
        if within >= size:
            break
        reach *= 1.2
    order = np.argsort(contacts)
    order = order[: with_ties(contacts[order], size)]
    return Neighbours(molecules=which[order], vectors=vectors[order], contacts=contacts[order])


@compiled
def cluster_around(basis: Floats, molecules: Molecules, centre: int, size: int) -> Cluster:
    """The atoms of the `nearest_molecules`."""
    neighbours = nearest_molecules(basis, molecules, centre, size)
    starts = np.zeros(len(neighbours.molecules) + 1, np.int64)
    for place, molecule in enumerate(neighbours.molecules):
        starts[place + 1] = starts[place] + molecules.starts[molecule + 1] - molecules.starts[molecule]
    atoms = np.empty(starts[-1], np.int64)
    positions = np.empty((len(atoms), 3))
    for place, molecule in enumerate(neighbours.molecules):
        for point in range(starts[place], starts[place + 1]):
            atoms[point] = molecules.starts[molecule] + point - starts[place]
            for k in range(3):
                middle = molecules.middles[centre, k] + neighbours.vectors[place, k]
                positions[point, k] = middle + molecules.offsets[atoms[point], k]
    return Cluster(positions=positions, atoms=atoms, starts=starts, contacts=neighbours.contacts)

"""Find, for points laid into a crystal, the nearest atoms of their own class."""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled, inlined
from mfnb.core.neighbours import heights, inverse
from mfnb.core.skeletons import Skeleton, grouped
from mfnb.core.superposition import product

_FARTHEST_IMAGE = 1.5  # in a reduced cell, no fraction of a vector's shortest image is larger
_UNRIVALLED = 0.55  # Å; half the shortest bond between heavy atoms, so no other atom can be nearer


class Directory(NamedTuple):
    """The atoms of a target skeleton by class, and the class of each atom of a source skeleton."""

    basis: Floats  # (3, 3) the target's reduced cell
    reciprocal: Floats  # its inverse
    heights: Floats  # (3,) the distances between its faces
    fractions: Floats  # (target atoms, 3) sorted by class
    atoms: Ints  # (target atoms,) which atom each row is
    starts: Ints  # (classes + 1,) class c has the rows starts[c]:starts[c + 1]
    molecules: Ints  # (target atoms,) the molecule of each atom
    molecule_count: int
    classes: Ints  # (source atoms,)


@compiled
def number_classes(colours: Ints, others: Ints) -> tuple[Ints, Ints]:
    """Number the distinct `colours` 0, 1, ... as they come, and give `others`, which are among them, those numbers."""
    distinct = np.empty_like(colours)
    count = 0
    classes = np.empty(len(colours) + len(others), np.int64)
    for atom in range(len(classes)):
        colour = colours[atom] if atom < len(colours) else others[atom - len(colours)]
        place = 0
        while place < count and distinct[place] != colour:
            place += 1
        if place == count:
            distinct[count] = colour
            count += 1
        classes[atom] = place
    return classes[: len(colours)], classes[len(colours) :]


@compiled
def directory_of(source: Skeleton, target: Skeleton, depth: int) -> Directory:
    """Classes are the colours at `depth`, which both skeletons must share."""
    target_classes, source_classes = number_classes(target.colours[depth], source.colours[depth])
    order, starts = grouped(target_classes)
    reciprocal = inverse(target.basis)
    molecules = np.empty(len(order), np.int64)
    for molecule in range(len(target.starts) - 1):
        molecules[target.starts[molecule] : target.starts[molecule + 1]] = molecule
    return Directory(
        basis=target.basis,
        reciprocal=reciprocal,
        heights=heights(target.basis),
        fractions=product(target.positions[order], reciprocal),
        atoms=order,
        starts=starts,
        molecules=molecules,
        molecule_count=len(target.starts) - 1,
        classes=source_classes,
    )


@inlined
def _along(basis: Floats, u: float, v: float, w: float) -> tuple[float, float, float]:
    """The vector with these fractions of the cell."""
    x = u * basis[0, 0] + v * basis[1, 0] + w * basis[2, 0]
    y = u * basis[0, 1] + v * basis[1, 1] + w * basis[2, 1]
    z = u * basis[0, 2] + v * basis[1, 2] + w * basis[2, 2]
    return x, y, z


@inlined
def _square(vector: tuple[float, float, float]) -> float:
    return vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]


@compiled
def _shortest_image(
    basis: Floats, u: float, v: float, w: float, reach_u: float, reach_v: float
) -> tuple[float, float, float]:
    """The shortest image of the vector with fractions u, v and w, among those whose u and v are within reach."""
    shortest = (np.inf, np.inf, np.inf)
    axis = _along(basis, 0.0, 0.0, 1.0)
    for step_u in range(int(np.ceil(-reach_u - u)), int(np.floor(reach_u - u)) + 1):
        for step_v in range(int(np.ceil(-reach_v - v)), int(np.floor(reach_v - v)) + 1):
            x, y, z = _along(basis, u + step_u, v + step_v, w)
            step_w = -np.rint((x * axis[0] + y * axis[1] + z * axis[2]) / _square(axis))
            image = _along(basis, u + step_u, v + step_v, w + step_w)
            if _square(image) < _square(shortest):
                shortest = image
    return shortest


@compiled
def find_partners(directory: Directory, points: Floats, atoms: Ints, limit: float) -> tuple[Ints, Floats]:
    """For `points` (n, 3), which stand for the source's `atoms`: the nearest like atoms, and where they lie.

    Both results are empty if some point has none within `limit` (Å).
    """
    basis = directory.basis
    fractions = directory.fractions
    heights = directory.heights
    own = product(points, directory.reciprocal)
    partners = np.empty(len(points), np.int64)
    places = np.empty((len(points), 3))
    sure = 0.5 * min(heights[0], heights[1], heights[2])  # rounding the fractions finds any image this near
    hint = 0  # the molecule of the last partner, which most likely holds the next
    for point in range(len(points)):
        group = directory.classes[atoms[point]]
        start = directory.starts[group]
        stop = directory.starts[group + 1]
        row = start + int((stop - start) * hint / directory.molecule_count)
        partner = row
        gap = (np.inf, np.inf, np.inf)
        for _ in range(stop - start):
            u = fractions[row, 0] - own[point, 0]
            v = fractions[row, 1] - own[point, 1]
            w = fractions[row, 2] - own[point, 2]
            image = _along(basis, u - np.rint(u), v - np.rint(v), w - np.rint(w))
            if _square(image) < _square(gap):
                gap = image
                partner = row
                if _square(gap) < _UNRIVALLED**2:
                    break
            row = row + 1 if row + 1 < stop else start
        if min(_square(gap), limit**2) > sure**2:
            reach = min(np.sqrt(_square(gap)), limit)
            reach_u = min(reach / heights[0], _FARTHEST_IMAGE)
            reach_v = min(reach / heights[1], _FARTHEST_IMAGE)
            for row in range(start, stop):
                u = fractions[row, 0] - own[point, 0]
                v = fractions[row, 1] - own[point, 1]
                w = fractions[row, 2] - own[point, 2]
                image = _shortest_image(basis, u, v, w, reach_u, reach_v)
                if _square(image) < _square(gap):
                    gap = image
                    partner = row
        if _square(gap) > limit**2:
            return partners[:0], places[:0]
        partners[point] = directory.atoms[partner]
        hint = directory.molecules[partners[point]]
        for k in range(3):
            places[point, k] = points[point, k] + gap[k]
    return partners, places

"""Find, for points laid into a crystal, the nearest atoms of their own class."""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled
from mfnb.core.neighbours import heights, inverse
from mfnb.core.skeletons import Skeleton, grouped
from mfnb.core.superposition import product


class Directory(NamedTuple):
    """The atoms of a target skeleton by class, and the class of each atom of a source skeleton."""

    basis: Floats  # (3, 3) the target's reduced cell
    reciprocal: Floats  # its inverse
    heights: Floats  # (3,) the distances between its faces
    fractions: Floats  # (target atoms, 3) sorted by class
    atoms: Ints  # (target atoms,) which atom each row is
    starts: Ints  # (classes + 1,) class c has the rows starts[c]:starts[c + 1]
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
    return Directory(
        basis=target.basis,
        reciprocal=reciprocal,
        heights=heights(target.basis),
        fractions=product(target.positions[order], reciprocal),
        atoms=order,
        starts=starts,
        classes=source_classes,
    )


@compiled
def find_partners(directory: Directory, points: Floats, atoms: Ints) -> tuple[Ints, Floats]:
    """For `points` (n, 3), which stand for the source's `atoms`: the nearest like atoms, and where they lie."""
    basis = directory.basis
    fractions = directory.fractions
    heights = directory.heights
    own = product(points, directory.reciprocal)
    partners = np.empty(len(points), np.int64)
    places = np.empty((len(points), 3))
    sure = 0.5 * min(heights[0], heights[1], heights[2])  # rounding the fractions finds any image this near
    for point in range(len(points)):
        group = directory.classes[atoms[point]]
        best = np.inf
        best_row = directory.starts[group]
        best_x = best_y = best_z = 0.0
        for row in range(directory.starts[group], directory.starts[group + 1]):
            u = fractions[row, 0] - own[point, 0]
            v = fractions[row, 1] - own[point, 1]
            w = fractions[row, 2] - own[point, 2]
            u -= np.rint(u)
            v -= np.rint(v)
            w -= np.rint(w)
            x = u * basis[0, 0] + v * basis[1, 0] + w * basis[2, 0]
            y = u * basis[0, 1] + v * basis[1, 1] + w * basis[2, 1]
            z = u * basis[0, 2] + v * basis[1, 2] + w * basis[2, 2]
            if x * x + y * y + z * z < best:
                best = x * x + y * y + z * z
                best_row = row
                best_x = x
                best_y = y
                best_z = z
        if best > sure * sure:
            reach_u = np.sqrt(best) / heights[0]
            reach_v = np.sqrt(best) / heights[1]
            for row in range(directory.starts[group], directory.starts[group + 1]):
                u = fractions[row, 0] - own[point, 0]
                u += np.ceil(-reach_u - u)
                while u <= reach_u:
                    v = fractions[row, 1] - own[point, 1]
                    v += np.ceil(-reach_v - v)
                    while v <= reach_v:
                        x = u * basis[0, 0] + v * basis[1, 0]
                        y = u * basis[0, 1] + v * basis[1, 1]
                        z = u * basis[0, 2] + v * basis[1, 2]
                        ideal = -(x * basis[2, 0] + y * basis[2, 1] + z * basis[2, 2])
                        ideal /= basis[2, 0] ** 2 + basis[2, 1] ** 2 + basis[2, 2] ** 2
                        w = fractions[row, 2] - own[point, 2]
                        w += np.rint(ideal - w)
                        x += w * basis[2, 0]
                        y += w * basis[2, 1]
                        z += w * basis[2, 2]
                        if x * x + y * y + z * z < best:
                            best = x * x + y * y + z * z
                            best_row = row
                            best_x = x
                            best_y = y
                            best_z = z
                        v += 1
                    u += 1
        partners[point] = directory.atoms[best_row]
        places[point, 0] = points[point, 0] + best_x
        places[point, 1] = points[point, 1] + best_y
        places[point, 2] = points[point, 2] + best_z
    return partners, places

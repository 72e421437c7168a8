"""Least-squares maps of one set of points onto another: rigid, or with a uniform strain."""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.jit import compiled
from mfnb.core.neighbours import inverse

_STIFFNESS = 10.0  # Å²; keeps the strain small along directions that the points hardly span
_MEMORY = 4.0  # Å²; the weight of the earlier map, which settles what nearly flat or collinear points leave open


class Map(NamedTuple):
    """Takes a row x to x @ matrix + shift."""

    matrix: Floats  # (3, 3)
    shift: Floats  # (3,) in Å


@compiled
def product(points: Floats, matrix: Floats) -> Floats:
    """`points` (n, 3) @ `matrix` (3, 3), without the cost of a call to BLAS."""
    result = np.empty((len(points), 3))
    for row in range(len(points)):
        for k in range(3):
            total = 0.0
            for j in range(3):
                total += points[row, j] * matrix[j, k]
            result[row, k] = total
    return result


@compiled
def apply(mapping: Map, points: Floats) -> Floats:
    """Where the map takes `points` (n, 3)."""
    result = product(points, mapping.matrix)
    for row in range(len(points)):
        for k in range(3):
            result[row, k] += mapping.shift[k]
    return result


@compiled
def joining(matrix: Floats, source: Floats, target: Floats) -> Map:
    """The map with this matrix that takes the point `source` (3,) to `target` (3,)."""
    shift = target.copy()
    for k in range(3):
        for j in range(3):
            shift[k] -= source[j] * matrix[j, k]
    return Map(matrix, shift)


@compiled
def reverse(mapping: Map) -> Map:
    """The map that undoes this one."""
    return joining(inverse(mapping.matrix), mapping.shift, np.zeros(3))


@compiled
def nearest_orthogonal(matrix: Floats) -> Floats:
    """The rotation or reflection nearest to a regular (3, 3) matrix, by Newton's scaled polar iteration."""
    result = matrix.copy()
    for _ in range(30):
        inverted = inverse(result)
        size = 0.0
        inverted_size = 0.0
        for i in range(3):
            for j in range(3):
                size += result[i, j] ** 2
                inverted_size += inverted[i, j] ** 2
        scale = np.sqrt(np.sqrt(inverted_size / size))
        change = 0.0
        for i in range(3):
            for j in range(3):
                value = 0.5 * (scale * result[i, j] + inverted[j, i] / scale)
                change += abs(value - result[i, j])
                result[i, j] = value
        if change < 1e-6:  # the error is the square of the change
            break
    return result


@compiled
def superpose(source: Floats, target: Floats, weights: Floats, earlier: Floats) -> tuple[Map, Map]:
    """The rigid map (a rotation or a reflection) and the strained one that fit `source` to `target` (n, 3).

    `weights` (n,) weigh the points. `earlier` (3, 3) is a rough matrix, which decides the hand of a flat set.
    """
    source_middle = np.zeros(3)
    target_middle = np.zeros(3)
    total = 0.0
    for row in range(len(source)):
        total += weights[row]
        for k in range(3):
            source_middle[k] += weights[row] * source[row, k]
            target_middle[k] += weights[row] * target[row, k]
    for k in range(3):
        source_middle[k] /= total
        target_middle[k] /= total
    spread = np.zeros((3, 3))
    covariance = np.zeros((3, 3))
    for i in range(3):
        for j in range(3):
            own = 0.0
            shared = _MEMORY * earlier[i, j]
            for row in range(len(source)):
                lever = weights[row] * (source[row, i] - source_middle[i])
                own += lever * (source[row, j] - source_middle[j])
                shared += lever * (target[row, j] - target_middle[j])
            spread[i, j] = own
            covariance[i, j] = shared
    rotation = nearest_orthogonal(covariance)
    for i in range(3):
        spread[i, i] += _MEMORY + _STIFFNESS
        for j in range(3):
            covariance[i, j] += _STIFFNESS * rotation[i, j]
    strained = product(inverse(spread), covariance)
    return joining(rotation, source_middle, target_middle), joining(strained, source_middle, target_middle)

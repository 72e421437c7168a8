"""Lengths, angles and torsions as functions of the vectors between atoms, with their derivatives.

Each function takes `vectors` (n, links, 3) in Å, and gives a `Measured`.
"""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats

_TINY = 1e-12  # keeps a straight angle from dividing by zero


class Measured(NamedTuple):
    """The `values` (n,) of some coordinates, and their `slopes` (n, links, 3) along each of their vectors."""

    values: Floats
    slopes: Floats


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray((first * second).sum(axis=-1, keepdims=True))


def _directions(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.sqrt(_dot(vectors, vectors)))


def _through_directions(vectors: Floats, slopes: Floats) -> Floats:
    """Turn slopes along the unit vectors into slopes along the vectors themselves."""
    directions = _directions(vectors)
    return np.asarray((slopes - _dot(slopes, directions) * directions) / _dot(vectors, directions))


def lengths(vectors: Floats) -> Measured:
    """Of one vector."""
    return Measured(np.linalg.norm(vectors[:, 0], axis=-1), _directions(vectors))


def angles(vectors: Floats) -> Measured:
    """In radians, between two vectors from one atom."""
    directions = _directions(vectors)
    cosines = np.clip(_dot(directions[:, 0], directions[:, 1]), -1, 1)
    sines = np.sqrt(1 - cosines**2 + _TINY)
    return Measured(np.arccos(cosines[:, 0]), _through_directions(vectors, -directions[:, ::-1] / sines[:, None]))


def bends(vectors: Floats, axis: int) -> Measured:
    """For two vectors from one atom that are nearly opposed: one Cartesian component of the bend, in radians."""
    slopes = np.zeros_like(vectors)
    slopes[:, :, axis] = 1
    return Measured(_directions(vectors)[:, :, axis].sum(axis=1), _through_directions(vectors, slopes))


def puckers(vectors: Floats) -> Measured:
    """The volume that the directions of three bonds of one atom span. It is zero if the atom is planar."""
    directions = _directions(vectors)
    slopes = np.cross(np.roll(directions, -1, axis=1), np.roll(directions, -2, axis=1))
    return Measured(_dot(directions[:, 0], slopes[:, 0])[:, 0], _through_directions(vectors, slopes))


def torsions(vectors: Floats) -> Measured:
    """In radians from -π to π, of three vectors that follow each other along a chain of four atoms."""
    first, middle, last = vectors.swapaxes(0, 1)
    near = np.cross(first, middle)
    far = np.cross(middle, last)
    length = np.sqrt(_dot(middle, middle))
    along_first = near * length / (_dot(near, near) + _TINY)
    along_last = far * length / (_dot(far, far) + _TINY)
    along_middle = -(along_first * _dot(first, middle) + along_last * _dot(last, middle)) / length**2
    values = np.arctan2(length * _dot(first, far), _dot(near, far))[:, 0]
    return Measured(values, np.stack([along_first, along_middle, along_last], axis=1))

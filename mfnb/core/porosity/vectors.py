"""Three-vectors as tuples, which compiled code keeps in registers."""

import math

from mfnb.core.jit import compiled

Vector = tuple[float, float, float]


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@compiled
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    """a + factor * b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@compiled
def length(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@compiled
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / length(a))

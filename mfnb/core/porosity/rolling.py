"""Roll a ball of changing size along the spheres that it touches, until it touches one more.

Seen from a sphere at the origin, a ball that touches it has a direction u and a centre at some distance 1 / t. The
ball also touches a sphere at c, whose radius is larger by s, if t = (c·u + s) / q with q = (c·c - s²) / 2: its
"nearness" is linear in u. So a ball that touches three spheres has its u on a circle, and the angle at which it
meets a fourth solves a quadratic in the cotangent of half the angle.
"""

import math
from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled
from mfnb.core.porosity.spheres import Spheres, gather, locate
from mfnb.core.porosity.vectors import Vector, cross, dot, length, plus, scaled, unit

SUMMIT = 1 << 62  # in place of a key: the ball met no sphere before it began to shrink
MARGIN = 1.5  # Å around a ball in which spheres are gathered, so that the next roll seldom needs more
FAR = 1e-9  # 1 / Å: a nearness below this is a ball at or beyond infinity

Ball = tuple[Vector, float]  # centre and radius
Nearness = tuple[Vector, float]  # t = slope·u + offset
Circle = tuple[Vector, Vector, Vector]  # u = centre + first * cos(angle) + second * sin(angle)


class Surroundings(NamedTuple):
    """The spheres that enter one ball, kept from roll to roll."""

    found: Floats  # (5, room) centre, radius, and a row for scratch
    keys: Ints  # (room,)
    ball: Floats  # (4,) centre and radius
    size: Ints  # (1,) how many were found: -1 for good, once there was too little room


def surroundings(room: int) -> Surroundings:
    """Space for `room` spheres."""
    return Surroundings(np.empty((5, room)), np.empty(room, np.int64), np.zeros(4), np.zeros(1, np.int64))


@compiled
def nearness(origin: Vector, own_radius: float, centre: Vector, radius: float) -> Nearness:
    """The nearness of the balls that touch the spheres at `origin` and `centre`, as a function of direction."""
    c, s = plus(centre, -1.0, origin), radius - own_radius
    inverse_q = 2 / (dot(c, c) - s * s)
    return scaled(c, inverse_q), s * inverse_q


@compiled
def inflate(spheres: Spheres, near: Surroundings, a: int, direction: Vector) -> tuple[int, Vector]:
    """Grow a ball from sphere `a` in `direction`. Returns the first sphere that it meets, and its centre then."""
    origin, own_radius = locate(spheres, a)
    met, nearest, reach = a, FAR, MARGIN
    # Each of these balls holds the one before it.
    while met == a and _surround(spheres, near, plus(origin, own_radius + reach, direction), reach):
        for e in range(near.size[0]):
            if near.keys[e] != a:
                centre, radius = locate(spheres, near.keys[e])
                slope, offset = nearness(origin, own_radius, centre, radius)
                if dot(slope, direction) + offset > nearest:
                    met, nearest = near.keys[e], dot(slope, direction) + offset
        reach *= 2
    return met, plus(origin, 1 / nearest, direction)


@compiled
def roll(
    spheres: Spheres, near: Surroundings, a: int, b: int, c: int, start: Vector, from_summit: bool
) -> tuple[int, Vector, float, float]:
    """Roll the ball at `start` along the spheres a, b and c; swapping two of them reverses the direction.

    If c is b, it rolls along two spheres and away from the line through them. Returns the sphere met (or `SUMMIT`),
    the ball's centre and radius there, and its least radius on the way.
    """
    origin, own_radius = locate(spheres, a)
    centre, radius = locate(spheres, b)
    slope, offset = nearness(origin, own_radius, centre, radius)
    u = unit(plus(start, -1.0, origin))
    if b == c:
        circle = (0.0, 0.0, 0.0), u, unit(plus(scaled(u, dot(slope, u)), -1.0, slope))
    else:
        centre, radius = locate(spheres, c)
        other_slope, other_offset = nearness(origin, own_radius, centre, radius)
        circle = _circle(plus(slope, -1.0, other_slope), other_offset - offset, u)
    t = dot(slope, circle[0]) + offset, dot(slope, circle[1]), dot(slope, circle[2])
    start_radius = 1 / (t[0] + t[1]) - own_radius

    # Angles are held as the cotangent of half the angle, which falls from infinity as the ball rolls.
    swing = math.sqrt(t[1] ** 2 + t[2] ** 2)
    narrowest = (swing + t[1]) / t[2] if t[1] > 0 else t[2] / (swing - t[1])
    met, stop = SUMMIT, -1e100 if from_summit else min(max(-1 / narrowest, -1e100), 1e100)
    if not _covers(near, start, start_radius) or near.ball[3] > start_radius + 3 * MARGIN:
        _surround(spheres, near, start, max(start_radius, 0.0) + MARGIN)
    end, end_radius = start, start_radius
    while near.size[0] >= 0:
        _meeting_angles(near, origin, own_radius, circle, t)
        for e in range(near.size[0]):
            if near.found[4, e] > stop and near.keys[e] != a and near.keys[e] != b and near.keys[e] != c:
                met, stop = near.keys[e], near.found[4, e]
        cosine, sine = (stop * stop - 1) / (stop * stop + 1), 2 * stop / (stop * stop + 1)
        distance = 1 / max(t[0] + t[1] * cosine + t[2] * sine, FAR)
        end = plus(origin, distance, plus(plus(circle[0], cosine, circle[1]), sine, circle[2]))
        end_radius = distance - own_radius
        # The path is a conic. A short one lies in the triangle of its ends and the point where their tangents cross.
        middle, reach = origin, own_radius + 2 * max(start_radius, end_radius)
        at_corner = t[0] + t[1] + t[2] / stop
        if stop > 0 and at_corner > 0:
            corner = plus(origin, 1 / at_corner, plus(plus(circle[0], 1.0, circle[1]), 1 / stop, circle[2]))
            hull = _enclosing(
                _enclosing((start, start_radius), (end, end_radius)), (corner, 1 / at_corner - own_radius)
            )
            if hull[1] < reach:
                middle, reach = hull
        if _covers(near, middle, reach) or not math.isfinite(end[0]):
            break
        if reach < 2 * near.ball[3]:
            _surround(spheres, near, middle, max(reach, 0.0) + MARGIN)
        else:
            _surround(spheres, near, (near.ball[0], near.ball[1], near.ball[2]), 2 * near.ball[3])
    least = 1 / (t[0] + swing) - own_radius if narrowest > stop else min(start_radius, end_radius)
    return met, end, end_radius, least


@compiled
def _circle(normal: Vector, height: float, start: Vector) -> Circle:
    """The unit vectors u with normal·u = height, from the one nearest to `start`."""
    scale = 1 / length(normal)
    normal, height = scaled(normal, scale), height * scale
    first = scaled(unit(plus(start, -dot(start, normal), normal)), math.sqrt(max(1 - height * height, 0.0)))
    return scaled(normal, height), first, cross(normal, first)


@compiled
def _meeting_angles(near: Surroundings, origin: Vector, own_radius: float, circle: Circle, t: Vector) -> None:
    """Put in the scratch row the cotangent at which the ball first meets each sphere, or NaN if it never does."""
    found = near.found
    for e in range(near.size[0]):
        c = found[0, e] - origin[0], found[1, e] - origin[1], found[2, e] - origin[2]
        s = found[3, e] - own_radius
        q = (dot(c, c) - s * s) / 2
        # The ball overlaps the sphere where constant + cosine * cos(angle) + sine * sin(angle) is positive.
        constant, cosine, sine = (
            dot(c, circle[0]) + s - q * t[0],
            dot(c, circle[1]) - q * t[1],
            dot(c, circle[2]) - q * t[2],
        )
        at_start, opposite = min(constant + cosine, -1e-80), constant - cosine
        root = np.sqrt(sine * sine - at_start * opposite)
        found[4, e] = (sine + root if sine > 0 else opposite) / (-at_start if sine > 0 else root - sine)


@compiled
def _enclosing(a: Ball, b: Ball) -> Ball:
    """The smallest ball that holds two others."""
    join = plus(b[0], -1.0, a[0])
    if length(join) <= abs(a[1] - b[1]):
        return a if a[1] > b[1] else b
    radius = (length(join) + a[1] + b[1]) / 2
    return plus(a[0], (radius - a[1]) / length(join), join), radius


@compiled
def _covers(near: Surroundings, centre: Vector, radius: float) -> bool:
    """Whether every sphere that could enter this ball is among the surroundings."""
    return length(plus(centre, -1.0, (near.ball[0], near.ball[1], near.ball[2]))) + radius <= near.ball[3]


@compiled
def _surround(spheres: Spheres, near: Surroundings, centre: Vector, reach: float) -> bool:
    """Gather the spheres that enter a ball, and tell whether there was room."""
    if near.size[0] >= 0:
        near.ball[0], near.ball[1], near.ball[2], near.ball[3] = centre[0], centre[1], centre[2], reach
        near.size[0] = gather(spheres, centre, reach, near.found, near.keys)
    return near.size[0] >= 0

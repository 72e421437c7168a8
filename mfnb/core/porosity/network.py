"""The network of the largest empty balls among spheres: the edges of their additively weighted Voronoi diagram.

A node is a ball that touches four spheres, and an edge is the path of a ball that rolls along three. A probe can go
from one place to another exactly if the network joins them by edges that are wide enough. An edge around a small
sphere may have a summit, from which the ball rolls on uphill along the other two; that is a node too.
"""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.jit import compiled
from mfnb.core.porosity.rolling import SUMMIT, Surroundings, inflate, roll, surroundings
from mfnb.core.porosity.spheres import BITS, Spheres, displacement, locate, sphere_of, translation_of, translations
from mfnb.core.porosity.vectors import Vector, cross, dot, plus, unit
from mfnb.errors import InputError

NODES_PER_SPHERE = 10  # room to begin with; crystals have about seven
MOST_SURROUNDING_SPHERES = 2_000_000
ANY_DIRECTION = (0.48, 0.6, 0.64)

Keys = tuple[int, int, int, int]


class Network(NamedTuple):
    """Nodes, and edges from the widest to the narrowest. Lengths are in Å."""

    balls: Floats  # (nodes, 4) centre and radius, which is negative where the spheres overlap
    touched: Ints  # (nodes, 4) keys of spheres; the last is `SUMMIT` at a summit
    ends: Ints  # (edges, 2) nodes
    shifts: Ints  # (edges, 3) the cell in which the second node lies
    widths: Floats  # (edges,) the radius of the largest ball that can pass


class _Draft(NamedTuple):
    """A network as it grows. Rolling along the first three spheres of a node, in their order, leaves the fourth."""

    balls: Floats
    touched: Ints
    left: Bools  # (room, 4) whether the edge that leaves each sphere is known
    slots: Ints  # hash table of the nodes
    waiting: Ints  # stack of nodes whose edges are not yet followed
    edges: Ints  # (room, 3) two nodes and a translation
    widths: Floats
    reached: Bools  # (spheres,)
    counts: Ints  # of nodes, waiting nodes and edges


NODES, WAITING, EDGES = range(3)


def void_network(spheres: Spheres) -> Network:
    """Trace the whole network, in time proportional to the number of spheres."""
    count = len(spheres.table)
    room, near = NODES_PER_SPHERE * count + 64, surroundings(4096)
    while True:
        draft = _Draft(
            balls=np.empty((room, 4)),
            touched=np.empty((room, 4), np.int64),
            left=np.zeros((room, 4), bool),
            slots=np.full(2 << room.bit_length(), -1),
            waiting=np.empty(room, np.int64),
            edges=np.empty((4 * room, 3), np.int64),
            widths=np.empty(4 * room),
            reached=np.zeros(count, bool),
            counts=np.zeros(3, np.int64),
        )
        if _trace(spheres, near, draft):
            break
        if near.size[0] >= 0:
            room, near = 2 * room, surroundings(len(near.keys))
        elif len(near.keys) < MOST_SURROUNDING_SPHERES:
            near = surroundings(8 * len(near.keys))
        else:
            raise InputError("The cell holds a gap of many hundred Å. Check its unit, or remove the vacuum.")
    nodes, _, edges = draft.counts
    order = np.argsort(-draft.widths[:edges])
    links = draft.edges[order]
    return Network(
        draft.balls[:nodes], draft.touched[:nodes], links[:, :2].copy(), translations(links[:, 2]), draft.widths[order]
    )


@compiled
def _trace(spheres: Spheres, near: Surroundings, draft: _Draft) -> bool:
    """Follow every edge, starting again from any sphere that none has reached. False if room ran out."""
    balls, touched, counts = draft.balls, draft.touched, draft.counts
    no_node = counts[NODES] - 1  # -1, but no constant, for which the callee would be compiled a second time
    for sphere in range(len(draft.reached)):
        if not draft.reached[sphere]:
            b, start = inflate(spheres, near, sphere << 3 * BITS, ANY_DIRECTION)
            _climb(spheres, near, draft, no_node, sphere << 3 * BITS, b, start)
        while counts[WAITING] > 0:
            if near.size[0] < 0 or counts[NODES] + 5 > len(balls):
                return False
            counts[WAITING] -= 1
            node = draft.waiting[counts[WAITING]]
            start = balls[node, 0], balls[node, 1], balls[node, 2]
            is_summit = touched[node, 3] == SUMMIT
            for leaving in range(2 if is_summit else 4):
                if is_summit:
                    a, b, c = touched[node, leaving], touched[node, 1 - leaving], touched[node, 2]
                elif draft.left[node, leaving]:
                    continue
                else:  # an even permutation that puts `leaving` last
                    a, b, c = touched[node, leaving ^ 3], touched[node, leaving ^ 2], touched[node, leaving ^ 1]
                met, end, radius, width = roll(spheres, near, a, b, c, start, is_summit)
                _record(spheres, draft, node, (b, a, c, met), end, radius, width, not is_summit)
            if is_summit:
                a, b = _outer_pair(spheres, touched[node, 0], touched[node, 1], touched[node, 2], start)
                _climb(spheres, near, draft, node, a, b, start)
    return near.size[0] >= 0


@compiled
def _climb(spheres: Spheres, near: Surroundings, draft: _Draft, node: int, a: int, b: int, start: Vector) -> None:
    """Roll a growing ball along two spheres and then three, and join `node`, unless it is -1, to where that ends."""
    no = node < -1  # a constant False would have the callees compiled a second time
    c, start, _, _ = roll(spheres, near, a, b, b, start, no)
    if near.size[0] < 0:
        return
    outward = _away_from(spheres, a, start), _away_from(spheres, b, start), _away_from(spheres, c, start)
    if dot(outward[0], cross(outward[1], outward[2])) < 0:
        b, c = c, b
    met, end, radius, width = roll(spheres, near, a, b, c, start, no)
    _record(spheres, draft, node, (b, a, c, met), end, radius, width, no)


@compiled
def _away_from(spheres: Spheres, key: int, point: Vector) -> Vector:
    return unit(plus(point, -1.0, locate(spheres, key)[0]))


@compiled
def _outer_pair(spheres: Spheres, a: int, b: int, c: int, point: Vector) -> tuple[int, int]:
    """The two of three spheres that lie at the widest angle, seen from `point`."""
    u, v, w = _away_from(spheres, a, point), _away_from(spheres, b, point), _away_from(spheres, c, point)
    if dot(u, v) < min(dot(u, w), dot(v, w)):
        return a, b
    return (a, c) if dot(u, w) < dot(v, w) else (b, c)


@compiled
def _record(
    spheres: Spheres, draft: _Draft, source: int, keys: Keys, centre: Vector, radius: float, width: float, whole: bool
) -> None:
    """Add a node unless an image of it is known, and the edge to it. A `whole` edge need not be followed back."""
    if not np.isfinite(centre[0]):
        return
    met = keys[3]
    a, b, c, d = _canonical(keys)
    arrival = 0 if a == met else 1 if b == met else 2 if c == met else 3
    translation = translation_of(a)
    a, b, c, d = a - translation, b - translation, c - translation, d if d == SUMMIT else d - translation

    touched, slots, counts = draft.touched, draft.slots, draft.counts
    slot = 0
    for key in (a, b, c, d):
        slot = (slot ^ (slot >> 29) ^ key ^ (key >> 31)) * 0x2545F4914F6CDD1D
    slot = (slot >> 32) & (len(slots) - 1)
    node = slots[slot]
    while node >= 0 and not (
        touched[node, 0] == a and touched[node, 1] == b and touched[node, 2] == c and touched[node, 3] == d
    ):
        slot = (slot + 1) & (len(slots) - 1)
        node = slots[slot]
    if node < 0:
        node = slots[slot] = draft.waiting[counts[WAITING]] = counts[NODES]
        counts[NODES] += 1
        counts[WAITING] += 1
        touched[node, 0], touched[node, 1], touched[node, 2], touched[node, 3] = a, b, c, d
        x, y, z = plus(centre, -1.0, displacement(spheres.cell, translation))
        draft.balls[node, 0], draft.balls[node, 1], draft.balls[node, 2], draft.balls[node, 3] = x, y, z, radius
        for key in (a, b, c, d):
            if key != SUMMIT:
                draft.reached[sphere_of(key)] = True
    if source >= 0:
        draft.left[node, arrival] |= whole
        edge = counts[EDGES]
        draft.edges[edge, 0], draft.edges[edge, 1], draft.edges[edge, 2] = source, node, translation
        draft.widths[edge] = min(width, draft.balls[source, 3], draft.balls[node, 3])
        counts[EDGES] += 1


@compiled
def _canonical(keys: Keys) -> Keys:
    """Sort the keys, then swap the last two if that took an odd permutation: four spheres can touch two balls."""
    a, b, c, d = keys
    odd = (a > b) ^ (a > c) ^ (a > d) ^ (b > c) ^ (b > d) ^ (c > d)
    a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
    a, b, c, d = min(a, c), min(b, d), max(a, c), max(b, d)
    b, c = min(b, c), max(b, c)
    return (a, b, d, c) if odd and d != SUMMIT else (a, b, c, d)

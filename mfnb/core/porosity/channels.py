"""Tell channels, which run through a crystal, from enclosed pockets."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mfnb.core.arrays import Bools, Ints
from mfnb.core.jit import compiled, inlined


class Components(NamedTuple):
    """The connected parts of a periodic graph."""

    labels: Ints  # (nodes,) one node of the same part, the same for all of its nodes
    dimensions: Ints  # (nodes,) in how many directions the node's part runs without end: 0 for a pocket
    onsets: Ints  # (3,) the edge that first made some part run in 1, 2 and 3 directions, or -1


def periodic_components(count: int, ends: Ints, shifts: Ints) -> Components:
    """Join `count` nodes by edges, in the order given.

    Edge e runs from node `ends[e, 0]` to the image of node `ends[e, 1]` that lies `shifts[e]` (3,) cells away.
    """
    found = Components(np.arange(count), np.zeros(count, np.int64), np.full(3, -1))
    offsets, directions = np.zeros((count, 3), np.int64), np.zeros((count, 3, 3), np.int64)
    _join(ends, shifts, *found, offsets, directions, np.ones(count, np.int64))
    return found


def in_channel(is_open: Bools) -> Bools:
    """Which open points of a periodic grid lie in a channel. Each point touches the 26 around it."""
    labels, count = ndimage.label(np.pad(is_open, (0, 1), mode="wrap"), np.ones((3, 3, 3)))
    ends, shifts = [], []
    for axis, shift in enumerate(np.eye(3, dtype=np.int64)):
        pairs = np.unique(labels.take(-1, axis).astype(np.int64) * (count + 1) + labels.take(0, axis))
        ends.append(np.column_stack(np.divmod(pairs[pairs > 0], count + 1)))
        shifts.append(np.tile(shift, (len(ends[-1]), 1)))
    dimensions = periodic_components(count + 1, np.concatenate(ends), np.concatenate(shifts)).dimensions
    return (dimensions > 0)[labels[:-1, :-1, :-1]]


@compiled
def _join(
    ends: Ints, shifts: Ints, parents: Ints, ranks: Ints, onsets: Ints, offsets: Ints, directions: Ints, sizes: Ints
) -> None:
    """Union-find in which a node knows its cell relative to its parent, so that a cycle shows how far it travels."""
    gap = np.empty(3, np.int64)
    for e in range(len(ends)):
        a, b = ends[e, 0], ends[e, 1]
        for k in range(3):
            gap[k] = shifts[e, k]
        while parents[a] != a:
            for k in range(3):
                gap[k] += offsets[a, k]
            a = parents[a]
        while parents[b] != b:
            for k in range(3):
                gap[k] -= offsets[b, k]
            b = parents[b]
        if a == b:
            _add_direction(directions, ranks, a, gap[0], gap[1], gap[2])
        else:
            sign = 1
            if sizes[a] < sizes[b]:
                a, b, sign = b, a, -1
            parents[b] = a
            sizes[a] += sizes[b]
            for k in range(3):
                offsets[b, k] = sign * gap[k]
            for d in range(ranks[b]):
                _add_direction(directions, ranks, a, directions[b, d, 0], directions[b, d, 1], directions[b, d, 2])
        for d in range(ranks[a]):
            if onsets[d] < 0:
                onsets[d] = e
    for node in range(len(parents)):
        while parents[parents[node]] != parents[node]:
            parents[node] = parents[parents[node]]
        ranks[node] = ranks[parents[node]]


@inlined
def _add_direction(directions: Ints, ranks: Ints, root: int, x: int, y: int, z: int) -> None:
    """Keep the lattice vector (x, y, z) if it is independent of those that `root` has."""
    rank = ranks[root]
    p, q, r = x, y, z
    if rank > 0:
        u, v, w = directions[root, 0, 0], directions[root, 0, 1], directions[root, 0, 2]
        p, q, r = v * z - w * y, w * x - u * z, u * y - v * x
    if rank == 2:
        p, q, r = p * directions[root, 1, 0] + q * directions[root, 1, 1] + r * directions[root, 1, 2], 0, 0
    if rank < 3 and (p != 0 or q != 0 or r != 0):
        directions[root, rank, 0], directions[root, rank, 1], directions[root, rank, 2] = x, y, z
        ranks[root] += 1

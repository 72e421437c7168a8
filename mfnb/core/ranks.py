"""Ranks and winners among joint draws. Draws are (crystals, draws), and lower is better."""

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.jit import compiled


@compiled
def top_counts(draws: Floats, top: int) -> tuple[Floats, Floats]:
    """How often each crystal is among the `top` lowest, ties shared, and each draw's `top`-th lowest value.

    An infinite value is out of the running.
    """
    crystals, count = draws.shape
    top = min(top, crystals)
    lowest = np.full((count, top), np.inf, draws.dtype)  # each row is kept sorted
    limits = np.full(count, np.inf, draws.dtype)
    for i in range(crystals):
        for s in range(count):
            if draws[i, s] < limits[s]:
                k = top - 1
                while k and lowest[s, k - 1] > draws[i, s]:
                    lowest[s, k] = lowest[s, k - 1]
                    k -= 1
                lowest[s, k] = draws[i, s]
                limits[s] = lowest[s, top - 1]
    places, ties = np.full(count, float(top)), np.zeros(count)
    for i in range(crystals):
        for s in range(count):
            places[s] -= draws[i, s] < limits[s]
            ties[s] += draws[i, s] == limits[s]
    totals = np.zeros(crystals)
    for i in range(crystals):
        for s in range(count):
            if draws[i, s] <= limits[s] and draws[i, s] < np.inf:
                totals[i] += 1.0 if draws[i, s] < limits[s] else places[s] / ties[s]
    return totals, limits


def leads(draws: Floats, leaders: Ints) -> Bools:
    """(draws,) whether no other crystal lies below any of the `leaders`."""
    others = np.delete(draws, leaders, axis=0).min(axis=0, initial=np.inf)
    worst = draws[leaders].max(axis=0, initial=-np.inf)
    return np.asarray((worst <= others) & np.isfinite(worst))


def ranks_of(draws: Floats) -> Ints:
    """The rank, from 1, of each crystal in each draw."""
    order = np.argsort(np.ascontiguousarray(draws.T), axis=1)
    ranks = np.empty(order.shape, np.int32)
    np.put_along_axis(ranks, order, np.arange(1, len(draws) + 1, dtype=np.int32), axis=1)
    return ranks.T


@compiled
def pareto_fronts(draws: Floats) -> Bools:
    """(crystals, draws) whether no other crystal dominates, from draws (objectives, crystals, draws).

    An infinite value is out of the running.
    """
    objectives, crystals, count = draws.shape
    on_front = np.zeros((crystals, count), np.bool_)
    front, members = np.empty((crystals, objectives), draws.dtype), np.empty(crystals, np.int64)
    point = np.empty(objectives, draws.dtype)
    for s in range(count):
        size = 0
        for i in range(crystals):
            beaten = False
            for k in range(objectives):
                point[k] = draws[k, i, s]
                beaten |= point[k] == np.inf
            m = 0
            while m < size and not beaten:
                better = worse = False
                for k in range(objectives):
                    better |= point[k] < front[m, k]
                    worse |= point[k] > front[m, k]
                beaten = worse and not better
                if better and not worse:
                    size -= 1
                    members[m] = members[size]
                    for k in range(objectives):
                        front[m, k] = front[size, k]
                else:
                    m += 1
            if not beaten:
                members[size] = i
                for k in range(objectives):
                    front[size, k] = point[k]
                size += 1
        for m in range(size):
            on_front[members[m], s] = True
    return on_front


@compiled
def thompson_picks(draws: Floats) -> Ints:
    """For each draw in turn, the lowest crystal that no earlier draw took, while there is one."""
    free = np.ones(len(draws), np.bool_)
    picks = np.empty(min(len(draws), draws.shape[1]), np.int64)
    for s in range(len(picks)):
        best = -1
        for i in range(len(draws)):
            if free[i] and (best < 0 or draws[i, s] < draws[best, s]):
                best = i
        picks[s], free[best] = best, False
    return picks

"""Surface areas and volumes, by rays from each sphere to the boundary of the space that is nearest to it."""

from functools import cache

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.jit import compiled
from mfnb.core.porosity.network import Network
from mfnb.core.porosity.rolling import SUMMIT, nearness
from mfnb.core.porosity.spheres import BITS, Spheres, displacement, locate, sphere_of, translation_of
from mfnb.core.porosity.vectors import plus

RAYS = 512, 1024, 2048, 4096  # from each sphere: the fewest that give the cell LEAST_RAYS in all
LEAST_RAYS = 2**16


@cache
def _spiral(count: int) -> Floats:
    """Evenly spread unit vectors (3, count)."""
    z, angle = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - np.sqrt(5)) * np.arange(count)
    return np.array([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], np.float32)


def areas_and_fractions(spheres: Spheres, network: Network, probes: Floats, in_channel: Bools) -> tuple[Floats, Floats]:
    """The area (Å² per cell) and the volume fraction that the centre of each probe can cover.

    `probes` (probes,) are radii in Å and `in_channel` (probes, nodes) marks the nodes that each can reach from
    outside. Both results are (probes, 2): enclosed, then accessible.
    """
    count = len(spheres.table)
    rays = next((rays for rays in RAYS if rays * count >= LEAST_RAYS), RAYS[-1])
    starts, corners = np.zeros(count + 2, np.int64), np.empty(network.touched.size, np.int64)
    most = _corners_by_sphere(network.touched, starts, corners)
    areas, volumes = np.zeros((2, len(probes), 2))
    keys, balls, ends = np.empty(3 * most, np.int64), np.empty((most, 4)), np.empty(rays, np.float32)
    total = _integrate(
        spheres, network, starts, corners, probes, in_channel, _spiral(rays), keys, balls, ends, areas, volumes
    )
    # The rays' own total stands in for the cell's volume, which cancels most of their error in a wide pore.
    return areas * 4 * np.pi / rays, volumes / total


@compiled
def _corners_by_sphere(touched: Ints, starts: Ints, corners: Ints) -> int:
    """List 4 * node + place for each node on sphere s in `corners[starts[s]:starts[s + 1]]`; return the most on one."""
    for corner in range(touched.size):
        if touched[corner >> 2, corner & 3] != SUMMIT:
            starts[sphere_of(touched[corner >> 2, corner & 3]) + 2] += 1
    most = 0
    for s in range(1, len(starts)):
        most = max(most, starts[s])
        starts[s] += starts[s - 1]
    for corner in range(touched.size):
        if touched[corner >> 2, corner & 3] != SUMMIT:
            s = sphere_of(touched[corner >> 2, corner & 3]) + 1
            corners[starts[s]] = corner
            starts[s] += 1
    return most


@compiled
def _integrate(
    spheres: Spheres,
    network: Network,
    starts: Ints,
    corners: Ints,
    probes: Floats,
    in_channel: Bools,
    directions: Floats,
    keys: Ints,
    balls: Floats,
    ends: Floats,
    areas: Floats,
    volumes: Floats,
) -> float:
    """Add each ray's squared and cubed lengths to `areas` and `volumes`, and return the sum of the cubed lengths."""
    total = 0.0
    for s in range(len(spheres.table)):
        own = corners[starts[s] : starts[s + 1]]
        _cast_rays(spheres, network, s, own, directions, keys, balls, ends)
        total += float(_beyond(ends, np.float32(0))[1])
        for p in range(len(probes)):
            enclosed = accessible = False
            for n in range(len(own)):
                accessible |= in_channel[p, own[n] >> 2]
                enclosed |= balls[n, 3] > probes[p] and not in_channel[p, own[n] >> 2]
            contact = spheres.table[s, 3] + probes[p]
            if accessible != enclosed:
                rays, volume = _beyond(ends, np.float32(contact))
                areas[p, int(accessible)] += rays * contact**2
                volumes[p, int(accessible)] += volume
            elif accessible:
                for ray in range(len(ends)):
                    if ends[ray] > contact:
                        n = _nearest_ball(balls, len(own), probes[p], directions, ray, ends[ray])
                        side = int(in_channel[p, own[n] >> 2])
                        areas[p, side] += contact**2
                        volumes[p, side] += ends[ray] ** 3 - contact**3
    return total


@compiled
def _cast_rays(
    spheres: Spheres, network: Network, s: int, own: Ints, directions: Floats, keys: Ints, balls: Floats, ends: Floats
) -> None:
    """Put in `ends` the length of each ray from sphere `s`, and in `balls` its nodes as seen from its centre."""
    origin, own_radius = locate(spheres, s << 3 * BITS)
    for ray in range(len(ends)):
        ends[ray] = 0
    count = 0
    for n in range(len(own)):
        node, place = own[n] >> 2, own[n] & 3
        translation = translation_of(network.touched[node, place])
        x, y, z = plus(origin, 1.0, displacement(spheres.cell, translation))
        balls[n, 0], balls[n, 1] = network.balls[node, 0] - x, network.balls[node, 1] - y
        balls[n, 2], balls[n, 3] = network.balls[node, 2] - z, network.balls[node, 3]
        for other in range(4):
            if other == place or network.touched[node, other] == SUMMIT:
                continue
            key, known = network.touched[node, other] - translation, False
            for k in range(count):
                known |= keys[k] == key
            if known:
                continue
            keys[count] = key
            count += 1
            centre, radius = locate(spheres, key)
            slope, offset = nearness(origin, own_radius, centre, radius)
            a, b, c, d = np.float32(slope[0]), np.float32(slope[1]), np.float32(slope[2]), np.float32(offset)
            for ray in range(len(ends)):
                ends[ray] = max(ends[ray], a * directions[0, ray] + b * directions[1, ray] + c * directions[2, ray] + d)
    for ray in range(len(ends)):
        ends[ray] = np.float32(1) / ends[ray] if ends[ray] > 0 else np.float32(0)


@compiled
def _beyond(ends: Floats, contact: np.float32) -> tuple[np.float32, np.float32]:
    """How many rays are longer than `contact`, and the sum of their cubed lengths in excess of it."""
    rays = volume = zero = np.float32(0)
    for ray in range(len(ends)):
        rays += np.float32(1) if ends[ray] > contact else zero
        volume += ends[ray] * ends[ray] * ends[ray] - contact * contact * contact if ends[ray] > contact else zero
    return rays, volume


@compiled
def _nearest_ball(balls: Floats, count: int, probe: float, directions: Floats, ray: int, end: float) -> int:
    """Of the balls that hold the probe, the one in which the end of a ray lies deepest."""
    x, y, z = end * directions[0, ray], end * directions[1, ray], end * directions[2, ray]
    best, least = 0, np.inf
    for n in range(count):
        if balls[n, 3] > probe:
            gap = np.sqrt((balls[n, 0] - x) ** 2 + (balls[n, 1] - y) ** 2 + (balls[n, 2] - z) ** 2) - balls[n, 3]
            if gap < least:
                best, least = n, gap
    return best

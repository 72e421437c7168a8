"""The energy of one gas molecule at the points of a grid in a rigid crystal."""

import itertools

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled
from mfnb.core.neighbours import neighbour_list
from mfnb.core.porosity.grids import largest_covering_radius
from mfnb.core.porosity.lennard_jones import LennardJones, Single, pair_energy
from mfnb.core.progress import track

DEEPEST_WELL = 6000.0  # K: more attraction than a crystal can offer against the repulsion of one atom
TILE_WIDTH = 12.0  # Å: points that share a neighbour search
BLOCK_WIDTH = 2.4  # Å: points that share a list of atoms
CORNERS = np.array([[1, 1, 1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]])


def energy_grid(
    cell: Floats, positions: Floats, host: LennardJones, shape: tuple[int, ...], temperature: float, ceiling: float
) -> Floats:
    """Energies in units of kT on a grid of `shape`, without the tail correction.

    `host` has one site for each row of `positions` (atoms, 3). Points inside an atom, which lie far above `ceiling`
    (in kT), are not computed and hold infinity.
    """
    cores = np.minimum(host.distance_at(ceiling * temperature + DEEPEST_WELL), host.cutoff)
    energies = largest_covering_radius(cell, shape, positions, cores)
    energies[energies > 0] = np.inf

    steps = cell / np.array(shape)[:, None]
    pitches = np.linalg.norm(steps, axis=1)
    block = np.ceil(BLOCK_WIDTH / pitches).astype(np.int64)
    block_radius = _half_diagonal(steps, block)
    coefficients = host.coefficients(temperature)
    cuts = [
        np.linspace(0, n, 1 + int(np.ceil(n * h / TILE_WIDTH))).astype(int) for n, h in zip(shape, pitches, strict=True)
    ]
    tiles = list(itertools.product(*map(itertools.pairwise, cuts)))
    for tile in track(tiles, "Energy grid", len(tiles)):
        bounds = np.array(tile)
        corner = bounds[:, 0] @ steps
        size = bounds[:, 1] - bounds[:, 0]
        middle = corner + (size - 1) / 2 @ steps
        reach = host.cutoff + _half_diagonal(steps, size)
        _, atoms, vectors = neighbour_list(cell, np.vstack([positions, middle]), np.array([len(positions)]), reach)
        real = atoms < len(positions)
        sites = np.empty((6, real.sum()), np.float32)
        sites[:3], sites[3:] = (vectors[real] + middle - corner).T, coefficients[:, atoms[real]]
        _fill_tile(energies, bounds, block, steps, sites, np.empty_like(sites), host.cutoff, block_radius)
    return energies


def _half_diagonal(steps: Floats, size: Ints) -> float:
    return float(np.linalg.norm(CORNERS * (size - 1) / 2 @ steps, axis=1).max())


@compiled
def _fill_tile(
    energies: Floats,
    bounds: Ints,
    block: Ints,
    steps: Floats,
    sites: Floats,
    near: Floats,
    cutoff: float,
    margin: float,
) -> None:
    """Fill the finite points within `bounds` (3, 2). `sites` (6, n) holds x, y, z from their corner, c12, c6, shift."""
    for i0 in range(bounds[0, 0], bounds[0, 1], block[0]):
        for j0 in range(bounds[1, 0], bounds[1, 1], block[1]):
            for k0 in range(bounds[2, 0], bounds[2, 1], block[2]):
                count = -1
                for i in range(i0, min(i0 + block[0], bounds[0, 1])):
                    for j in range(j0, min(j0 + block[1], bounds[1, 1])):
                        for k in range(k0, min(k0 + block[2], bounds[2, 1])):
                            if energies[i, j, k] > 0:
                                continue
                            if count < 0:
                                ci, cj, ck = i0 + (block[0] - 1) / 2, j0 + (block[1] - 1) / 2, k0 + (block[2] - 1) / 2
                                x, y, z = _position(steps, bounds, ci, cj, ck)
                                count = _select(sites, near, x, y, z, cutoff + margin)
                            x, y, z = _position(steps, bounds, float(i), float(j), float(k))
                            energies[i, j, k] = _sum_over_sites(near, count, x, y, z, cutoff)


@compiled
def _position(steps: Floats, bounds: Ints, i: float, j: float, k: float) -> tuple[Single, Single, Single]:
    i, j, k = i - bounds[0, 0], j - bounds[1, 0], k - bounds[2, 0]
    return (
        np.float32(i * steps[0, 0] + j * steps[1, 0] + k * steps[2, 0]),
        np.float32(i * steps[0, 1] + j * steps[1, 1] + k * steps[2, 1]),
        np.float32(i * steps[0, 2] + j * steps[1, 2] + k * steps[2, 2]),
    )


@compiled
def _select(sites: Floats, near: Floats, x: Single, y: Single, z: Single, reach: float) -> int:
    """Copy the sites within `reach` of a point to the front of `near`, and count them."""
    count = 0
    for s in range(sites.shape[1]):
        if (sites[0, s] - x) ** 2 + (sites[1, s] - y) ** 2 + (sites[2, s] - z) ** 2 < reach * reach:
            for row in range(6):
                near[row, count] = sites[row, s]
            count += 1
    return count


@compiled
def _sum_over_sites(near: Floats, count: int, x: Single, y: Single, z: Single, cutoff: float) -> Single:
    total = np.float32(0)
    cutoff2 = np.float32(cutoff * cutoff)
    for s in range(count):
        total += pair_energy(
            near[0, s] - x, near[1, s] - y, near[2, s] - z, near[3, s], near[4, s], near[5, s], cutoff2
        )
    return total

"""A crystal as hard spheres, sorted into bins so that those near any point are found quickly.

One integer, a key, names a periodic image of a sphere. Keys are linear in the lattice translation, so subtracting
`translation_of(key)` from several keys moves their spheres together.
"""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled
from mfnb.core.neighbours import inverse, neighbour_list
from mfnb.core.porosity.grids import cell_heights
from mfnb.core.porosity.vectors import Vector, dot, length

BITS = 13  # of a key, for each component of the translation
FARTHEST_CELL = 2000  # so that the difference of two translations fits in a key
JITTER = 1e-4  # Å: breaks the ties of a symmetric crystal, in which more than four spheres touch one ball
STRAIN = 2e-5  # does the same for images of one sphere
HIDDEN = 0.01  # Å: a sphere that sticks out of another by less than this is dropped
BIN_WIDTH = 4.0  # Å


class Spheres(NamedTuple):
    """Spheres in general position, none inside another. Lengths are in Å."""

    table: Floats  # (spheres, 4) centre and radius, in the order of the bins
    starts: Ints  # (bins + 1,) where each bin begins in the table
    shape: tuple[int, int, int]  # bins along each cell vector
    cell: tuple[Vector, Vector, Vector]
    to_bins: tuple[Vector, Vector, Vector]  # the dot product with a point is its coordinate in bins
    largest_radius: float


def binned_spheres(cell: Floats, positions: Floats, radii: Floats) -> Spheres:
    """Arrange `positions` (atoms, 3) with `radii` (atoms,) in a reduced `cell` (3, 3)."""
    cell = cell[np.argsort(np.linalg.norm(cell, axis=1))]
    visible = _visible(cell, positions, radii)
    positions, radii = positions[visible], radii[visible]
    rng = np.random.default_rng(0)
    strain = STRAIN * rng.uniform(-1, 1, (3, 3))
    fractions = (positions + JITTER * rng.uniform(-1, 1, positions.shape)) @ inverse(cell) % 1
    cell = cell + cell @ strain
    width = max(BIN_WIDTH, (abs(np.linalg.det(cell)) / len(radii)) ** (1 / 3))
    shape = np.maximum(1, cell_heights(cell) * [1, 1, 2] / width).astype(np.int64)
    bins = np.ravel_multi_index(tuple((fractions * shape).astype(np.int64).T), tuple(shape), mode="clip")
    order = np.argsort(bins, kind="stable")
    return Spheres(
        np.column_stack([fractions @ cell, radii])[order],
        np.searchsorted(bins[order], np.arange(shape.prod() + 1)),
        tuple(shape.tolist()),
        _rows(cell),
        _rows((inverse(cell) * shape).T),
        float(radii.max()),
    )


def _rows(matrix: Floats) -> tuple[Vector, Vector, Vector]:
    a, b, c = map(tuple, matrix.tolist())
    return a, b, c


def _visible(cell: Floats, positions: Floats, radii: Floats) -> Ints:
    """The spheres that lie inside no other. Of two that coincide, the first is kept."""
    atoms = np.arange(len(radii))
    starts, other, vectors = neighbour_list(cell, positions, atoms, float(np.ptp(radii)) + HIDDEN)
    own = np.repeat(atoms, np.diff(starts))
    inside = np.linalg.norm(vectors, axis=1) + radii[own] <= radii[other] + HIDDEN
    smaller = (radii[own] < radii[other]) | ((radii[own] == radii[other]) & (own > other))
    return np.delete(atoms, own[inside & smaller])


def translations(keys: Ints) -> Ints:
    """The lattice translations (keys, 3) in the keys."""
    digits = keys[:, None] + sum(1 << (BITS * k + BITS - 1) for k in range(3)) >> BITS * np.array([2, 1, 0])
    return digits % (1 << BITS) - (1 << BITS - 1)


@compiled
def sphere_of(key: int) -> int:
    """The row of the table."""
    return (key + (1 << 3 * BITS - 1)) >> 3 * BITS


@compiled
def translation_of(key: int) -> int:
    return key - (sphere_of(key) << 3 * BITS)


@compiled
def displacement(cell: tuple[Vector, Vector, Vector], translation: int) -> Vector:
    """A translation in Å."""
    u = (translation + (1 << 2 * BITS - 1)) >> 2 * BITS
    v = (translation - (u << 2 * BITS) + (1 << BITS - 1)) >> BITS
    w = translation - (u << 2 * BITS) - (v << BITS)
    a, b, c = cell
    return u * a[0] + v * b[0] + w * c[0], u * a[1] + v * b[1] + w * c[1], u * a[2] + v * b[2] + w * c[2]


@compiled
def locate(spheres: Spheres, key: int) -> tuple[Vector, float]:
    """The centre and the radius."""
    row = sphere_of(key)
    x, y, z = displacement(spheres.cell, translation_of(key))
    table = spheres.table
    return (table[row, 0] + x, table[row, 1] + y, table[row, 2] + z), table[row, 3]


@compiled
def gather(spheres: Spheres, centre: Vector, reach: float, found: Floats, keys: Ints) -> int:
    """List the spheres that enter a ball in `found` (4, room) and `keys`. Returns how many, or -1 for lack of room."""
    table, starts, (na, nb, nc), (a, b, c), to_bins, largest_radius = spheres
    low_a, high_a = _bin_range(to_bins[0], centre, reach + largest_radius)
    low_b, high_b = _bin_range(to_bins[1], centre, reach + largest_radius)
    low_c, high_c = _bin_range(to_bins[2], centre, reach + largest_radius)
    if max(max(-low_a, high_a) // na, max(-low_b, high_b) // nb, max(-low_c, high_c) // nc) > FARTHEST_CELL:
        return -1
    first_v, first_j = divmod(low_b, nb)
    first_w, last_w = low_c // nc, high_c // nc
    u, i = divmod(low_a, na)
    count = 0
    for _ in range(high_a - low_a + 1):
        v, j = first_v, first_j
        for _ in range(high_b - low_b + 1):
            row = (i * nb + j) * nc
            for w in range(first_w, last_w + 1):
                begin, end = starts[row + max(low_c - w * nc, 0)], starts[row + min(high_c - w * nc + 1, nc)]
                if count + end - begin > len(keys):
                    return -1
                ox, oy, oz = (
                    u * a[0] + v * b[0] + w * c[0],
                    u * a[1] + v * b[1] + w * c[1],
                    u * a[2] + v * b[2] + w * c[2],
                )
                translation = (u << 2 * BITS) + (v << BITS) + w
                for s in range(begin, end):
                    x, y, z, radius = table[s, 0] + ox, table[s, 1] + oy, table[s, 2] + oz, table[s, 3]
                    # Write always and advance only on a hit: no branch to mispredict.
                    found[0, count], found[1, count], found[2, count], found[3, count] = x, y, z, radius
                    keys[count] = (s << 3 * BITS) + translation
                    count += (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2 < (reach + radius) ** 2
            v, j = (v, j + 1) if j + 1 < nb else (v + 1, 0)
        u, i = (u, i + 1) if i + 1 < na else (u + 1, 0)
    return count


@compiled
def _bin_range(to_bins: Vector, centre: Vector, reach: float) -> tuple[int, int]:
    middle, spread = dot(to_bins, centre), reach * length(to_bins)
    return int(np.floor(middle - spread)), int(np.floor(middle + spread))

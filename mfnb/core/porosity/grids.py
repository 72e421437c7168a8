"""Regular periodic grids. Point (i, j, k) lies at the fractions (i, j, k) / shape of the cell vectors."""

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.jit import compiled
from mfnb.core.neighbours import inverse, reduced_cell
from mfnb.errors import InputError

SMALLEST_VOLUME = 1.0  # Å³


def checked_reduced_cell(cell: Floats, positions: Floats) -> Floats:
    """The shortest basis (3, 3) of a crystal's lattice. Raises `InputError` if the arrays do not describe a crystal."""
    cell = np.array(cell, float, order="C")
    if not (np.isfinite(cell).all() and np.isfinite(positions).all()):
        raise InputError("The cell or a position is not a finite number. Correct the structure, or leave it out.")
    if cell.shape != (3, 3) or abs(np.linalg.det(cell)) < SMALLEST_VOLUME:
        raise InputError("The structure has no cell with a volume. Give a crystal, with three cell vectors in Å.")
    return reduced_cell(cell)


def grid_shape(cell: Floats, spacing: float) -> tuple[int, ...]:
    """The fewest points along each cell vector that are at most `spacing` (Å) apart."""
    return tuple(max(1, int(np.ceil(length / spacing - 1e-9))) for length in np.linalg.norm(cell, axis=1))


def cell_heights(cell: Floats) -> Floats:
    """The distances (3,) in Å between opposite faces of the cell."""
    return 1 / np.linalg.norm(inverse(cell), axis=0)


def largest_covering_radius(cell: Floats, shape: tuple[int, ...], centres: Floats, radii: Floats) -> Floats:
    """At each grid point, the radius of the largest periodic sphere that covers it, or 0.

    `centres` (spheres, 3) and `radii` (spheres,) are in Å. The result has the grid's shape.
    """
    steps = cell / np.array(shape)[:, None]
    grid = np.zeros(shape, np.float32)
    _paint(grid, steps, centres @ inverse(steps), radii, 1 / cell_heights(steps))
    return grid


@compiled
def _paint(grid: Floats, steps: Floats, centres: Floats, radii: Floats, planes_per_length: Floats) -> None:
    """Raise `grid` to each sphere's radius, one chord along the last axis at a time. `centres` are in grid steps."""
    pitch2 = steps[2, 0] ** 2 + steps[2, 1] ** 2 + steps[2, 2] ** 2
    for s in range(len(radii)):
        radius = np.float32(radii[s])
        ci, cj, ck = centres[s, 0], centres[s, 1], centres[s, 2]
        reach_i, reach_j = radii[s] * planes_per_length[0], radii[s] * planes_per_length[1]
        for i in range(int(np.ceil(ci - reach_i)), int(np.floor(ci + reach_i)) + 1):
            wrapped_i = i % grid.shape[0]
            for j in range(int(np.ceil(cj - reach_j)), int(np.floor(cj + reach_j)) + 1):
                x = (i - ci) * steps[0, 0] + (j - cj) * steps[1, 0]
                y = (i - ci) * steps[0, 1] + (j - cj) * steps[1, 1]
                z = (i - ci) * steps[0, 2] + (j - cj) * steps[1, 2]
                along = (x * steps[2, 0] + y * steps[2, 1] + z * steps[2, 2]) / pitch2
                half2 = along * along + (radii[s] ** 2 - x * x - y * y - z * z) / pitch2
                if half2 < 0:
                    continue
                first = int(np.ceil(ck - along - np.sqrt(half2)))
                last = int(np.floor(ck - along + np.sqrt(half2)))
                wrapped_j, k = j % grid.shape[1], first % grid.shape[2]
                for _ in range(min(last - first + 1, grid.shape[2])):
                    grid[wrapped_i, wrapped_j, k] = max(grid[wrapped_i, wrapped_j, k], radius)
                    k = k + 1 if k + 1 < grid.shape[2] else 0

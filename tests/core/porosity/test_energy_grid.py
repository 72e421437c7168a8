import itertools

import numpy as np
import pytest
from scipy import integrate

from mfnb.core.porosity.energy_grid import energy_grid
from mfnb.core.porosity.grids import grid_shape, largest_covering_radius
from mfnb.core.porosity.lennard_jones import LennardJones

CELL = np.array([[4.0, 0, 0], [1.5, 7, 0], [-1, 2.5, 14]])
POSITIONS = np.array([[0.3, 0.2, 0.1], [2.0, 12.5, -9.0], [-5.0, 3.0, 6.0]])


def distances(shape):
    """From each grid point to each image of each atom: (*shape, atoms, images)."""
    points = np.moveaxis(np.indices(shape), 0, -1) / shape @ CELL
    shifts = np.array(list(itertools.product(range(-6, 7), range(-4, 5), range(-2, 3)))) @ CELL
    return np.linalg.norm(points[..., None, None, :] - POSITIONS[:, None] - shifts, axis=-1)


def test_spheres_are_painted_through_every_image():
    shape, radii = grid_shape(CELL, 0.7), np.array([1.5, 4.5, 2.5])
    expected = np.where(distances(shape).min(-1) <= radii, radii, 0).max(-1)
    assert np.array_equal(largest_covering_radius(CELL, shape, POSITIONS, radii), expected)


@pytest.mark.parametrize("shifted", [False, True])
def test_energies_match_a_direct_sum(shifted):
    host = LennardJones(np.array([90.0, 50, 0]), np.array([3.5, 3.1, 3]), 9.0, shifted, False)
    shape = grid_shape(CELL, 0.7)
    r = distances(shape)

    def potential(r):
        return 4 * host.epsilon[:, None] * ((host.sigma[:, None] / r) ** 12 - (host.sigma[:, None] / r) ** 6)

    expected = np.where(r < 9, potential(r) - shifted * potential(9), 0).sum((-1, -2)) / 300
    energies = energy_grid(CELL, POSITIONS, host, shape, 300, 15)
    computed = np.isfinite(energies)
    assert 0.2 < computed.mean() < 0.9
    assert energies[computed] == pytest.approx(expected[computed], rel=1e-3, abs=5e-3)
    assert expected[~computed].min() > 15


def test_tail_is_the_integral_beyond_the_cutoff():
    expected, _ = integrate.quad(lambda r: 4 * np.pi * r**2 * 4 * 148 * ((3.73 / r) ** 12 - (3.73 / r) ** 6), 8, np.inf)
    gas = LennardJones(np.array([148.0]), np.array([3.73]), 8.0, False, True)
    assert gas.tail() == pytest.approx(expected)
    assert gas._replace(tail_correction=False).tail() == 0

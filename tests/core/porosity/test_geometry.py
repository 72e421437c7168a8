import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from mfnb.core.neighbours import reduced_cell
from mfnb.core.porosity.channels import in_channel
from mfnb.core.porosity.geometry import Pores
from mfnb.core.porosity.network import void_network
from mfnb.core.porosity.rolling import SUMMIT
from mfnb.core.porosity.spheres import binned_spheres
from mfnb.errors import InputError

ORIGIN = np.zeros((1, 3))
seeds = st.integers(0, 10**6)


def random_crystal(seed, smallest=0.5):
    """A few overlapping spheres of very unequal size in a skewed cell."""
    rng = np.random.default_rng(seed)
    cell = reduced_cell(np.diag(rng.uniform(3, 8, 3)) + np.tril(rng.uniform(-2, 2, (3, 3)), -1))
    count = rng.integers(1, 10)
    return cell, rng.random((count, 3)) @ cell, rng.uniform(smallest, 2.2, count)


def clearance(points, cell, positions, radii):
    """The distance from each point to the nearest surface."""
    points = points @ np.linalg.inv(cell) % 1 @ cell
    shifts = np.array(list(itertools.product(range(-3, 4), repeat=3))) @ cell
    return np.min([KDTree(p + shifts).query(points)[0] - r for p, r in zip(positions, radii, strict=True)], axis=0)


def test_simple_cubic_lattice():
    pores = Pores(4 * np.eye(3), ORIGIN, [1.0])
    diameters = pores.diameters()
    assert [diameters.included, diameters.included_on_path] == pytest.approx([4 * 3**0.5 - 2] * 2, abs=1e-3)
    assert diameters.free == pytest.approx([4 * 2**0.5 - 2] * 3, abs=1e-3)
    apart, overlapping, trapped, too_large = pores.views([0.5, 1.4, 2.0, 2.5])
    assert apart == pytest.approx((4 * np.pi * 1.5**2, 0, 1 - 4 / 3 * np.pi * 1.5**3 / 64, 0, 3), rel=2e-3)
    cap_area, cap_volume = 2 * np.pi * 2.4 * 0.4, np.pi * 0.4**2 * (3 * 2.4 - 0.4) / 3
    assert overlapping.accessible_area == pytest.approx(4 * np.pi * 2.4**2 - 6 * cap_area, rel=0.03)
    assert overlapping.accessible_fraction == pytest.approx(
        1 - (4 / 3 * np.pi * 2.4**3 - 6 * cap_volume) / 64, abs=0.003
    )
    assert trapped.enclosed_area > 0 and trapped.enclosed_fraction > 0
    assert trapped.accessible_area == trapped.accessible_fraction == trapped.dimensionality == 0
    assert too_large == (0, 0, 0, 0, 0)


def test_close_packing_has_octahedral_holes_and_triangular_windows():
    diameters = Pores(2**0.5 * (1 - np.eye(3)), ORIGIN, [1.0]).diameters()
    assert diameters.included == pytest.approx(2 * (2**0.5 - 1), abs=1e-3)
    assert diameters.free[0] == pytest.approx(2 * (2 / 3**0.5 - 1), abs=1e-3)


def test_layers_and_tubes():
    layers = Pores(np.diag([2.0, 2, 300]), ORIGIN, [1.7])
    assert layers.diameters().free == pytest.approx([2 * np.hypot(150, 1) - 3.4] * 2 + [0], abs=0.02)
    assert layers.views([1.0])[0].dimensionality == 2
    walls = np.array([[2.0 * i, 2 * j, 0] for i in range(5) for j in range(5) if i * j == 0])
    tubes = Pores(np.diag([10.0, 10, 2]), walls, np.full(len(walls), 1.7))
    assert tubes.diameters().free == pytest.approx([2 * np.hypot(5, 1) - 3.4, 0, 0], abs=1e-3)
    assert tubes.views([1.0])[0].dimensionality == 1
    widest = tubes.diameters().included
    assert np.mean(tubes.sizes(2) > widest - 0.01) == pytest.approx(np.pi * (widest**2 / 4 - 1 / 3) / 100, abs=0.015)


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]])
def test_a_small_sphere_between_two_large_ones_is_accessible(order):
    positions, radii = np.array([[0, 0, -1.4], [0, 0, 0], [0, 0, 1.4]]), np.array([1.6, 1.1, 1.6])
    (view,) = Pores(np.diag([12.0, 13, 14]), positions[order], radii[order]).views([0.0])
    waist = (1.4**2 + 1.1**2 - 1.6**2) / 2.8  # where the spheres cut each other
    assert view.accessible_area == pytest.approx(4 * np.pi * (1.6 * (3.0 - waist) + 1.1 * waist), rel=0.01)
    assert view.enclosed_area == 0


def test_hidden_and_repeated_spheres_change_nothing():
    cell = np.diag([5.0, 6, 7])
    crowded = Pores(cell, [[0, 0, 0], [0.3, 0, 0], [5, 6, 0], [0, 0, 0]], [1.7, 1.0, 1.7, 1.7])
    assert crowded.views([1.0])[0] == pytest.approx(Pores(cell, ORIGIN, [1.7]).views([1.0])[0], rel=1e-3)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(seeds)
def test_nodes_are_empty_balls_with_four_edges(seed):
    spheres = binned_spheres(*random_crystal(seed))
    network = void_network(spheres)
    free = clearance(network.balls[:, :3], np.array(spheres.cell), spheres.table[:, :3], spheres.table[:, 3])
    assert network.balls[:, 3] == pytest.approx(free, abs=1e-6)
    assert np.bincount(network.ends.ravel())[network.touched[:, 3] != SUMMIT].min() >= 4


@settings(deadline=None, derandomize=True, max_examples=10)
@given(seeds)
def test_random_crystals_match_a_fine_grid(seed):
    cell, positions, radii = crystal = random_crystal(seed)
    shape = (40, 40, 40)
    grid = clearance(np.indices(shape).reshape(3, -1).T / shape @ cell, *crystal).reshape(shape)
    pores = Pores(cell, positions, radii)
    diameters, step = pores.diameters(), 0.15
    assert -1e-3 < diameters.included / 2 - max(grid.max(), 0) < step
    assert not in_channel(grid > diameters.free[0] / 2 + step).any()
    assert diameters.free[0] == 0 or in_channel(grid > diameters.free[0] / 2 - step).any()
    for probe, view in zip((0, 0.5, 1), pores.views([0, 0.5, 1]), strict=True):
        assert view.accessible_fraction + view.enclosed_fraction == pytest.approx((grid > probe).mean(), abs=0.005)
        least, most = (in_channel(grid > probe + margin).mean() for margin in (step, -step))
        assert least - 0.005 <= view.accessible_fraction <= most + 0.005
        shell = (np.abs(grid - probe) < 0.05).mean() * pores.volume / 0.1
        assert view.accessible_area + view.enclosed_area == pytest.approx(shell, rel=0.05, abs=1)


def test_a_wall_divides_enclosed_from_accessible_area():
    corners = 1.9 * np.array(list(itertools.product((-1, 0, 1), repeat=3)))
    corners = corners[np.any(corners, axis=1)] * 1.5  # a closed box of 26 spheres, each with a face on both sides
    radii = np.full(26, 1.7)
    (view,) = Pores(14 * np.eye(3), corners, radii).views([0.6])
    (filled,) = Pores(14 * np.eye(3), np.vstack([corners, ORIGIN]), [*radii, 2.5]).views([0.6])
    assert view.enclosed_area > 5 and filled.enclosed_area == 0
    assert view.accessible_area == pytest.approx(filled.accessible_area, rel=1e-3)


def test_spheres_in_straight_rows_give_the_same_diameters_from_any_origin():
    # A ball can roll in a full circle around three spheres in a row, and must not pass through others on its way.
    for seed in range(400):
        rng = np.random.default_rng(seed)
        cell, count = np.diag(rng.choice([3.0, 6, 12, 40], 3)), rng.integers(3, 12)
        positions, radii = rng.integers(0, 4, (count, 3)) / 4 @ cell, rng.choice([1.09, 1.7, 2.75], count)
        moved = Pores(cell, positions[::-1] + rng.normal(size=3), radii[::-1])
        assert moved.diameters().free == pytest.approx(Pores(cell, positions, radii).diameters().free, abs=0.02)


def test_an_enormous_gap_is_refused():
    with pytest.raises(InputError, match="remove the vacuum"):
        Pores(np.diag([1.3, 9000, 9000]), ORIGIN, [1.7])

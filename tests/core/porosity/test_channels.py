import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mfnb.core.porosity.channels import in_channel, periodic_components


def walk(start, neighbours):
    """The nodes reached from `start`, and the rank of the lattice vectors by which cycles fail to close."""
    cells, queue, loops = {start: np.zeros(3, int)}, [start], [np.zeros(3, int)]
    for node in queue:
        for other, shift in neighbours(node):
            if other not in cells:
                cells[other] = cells[node] + shift
                queue.append(other)
            loops.append(cells[node] + shift - cells[other])
    return set(cells), np.linalg.matrix_rank(loops)


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(0, 16))
def test_components_match_a_plain_walk(seed, count, edges):
    rng = np.random.default_rng(seed)
    ends, shifts = rng.integers(count, size=(edges, 2)), rng.choice([-1, 0, 0, 0, 1], size=(edges, 3))
    links = [(a, b, s) for (a, b), s in zip(ends, shifts, strict=True)]
    links += [(b, a, -s) for a, b, s in links]
    found = periodic_components(count, ends, shifts)
    for node in range(count):
        part, rank = walk(node, lambda n: [(b, s) for a, b, s in links if a == n])
        assert set(np.flatnonzero(found.labels == found.labels[node])) == part
        assert found.dimensions[node] == rank


def test_onsets_are_the_edges_that_open_each_direction():
    shifts = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [1, 1, 0], [0, 1, 0]])
    assert periodic_components(1, np.zeros((5, 2), int), shifts).onsets.tolist() == [1, 3, -1]


@pytest.mark.parametrize("shape", [(7, 6, 5), (1, 8, 9), (2, 9, 7)])
@pytest.mark.parametrize("seed", range(3))
def test_grid_channels_match_a_plain_walk(shape, seed):
    is_open = np.random.default_rng(seed).random(shape) < 0.11

    def neighbours(point):
        for step in itertools.product((-1, 0, 1), repeat=3):
            shift, other = np.divmod(np.add(point, step), shape)
            if is_open[tuple(other)]:
                yield tuple(other), shift

    expected = np.zeros(shape, bool)
    for point in map(tuple, np.argwhere(is_open)):
        expected[point] = walk(point, neighbours)[1] > 0
    assert np.array_equal(in_channel(is_open), expected)


def test_a_pocket_across_the_corner_of_the_cell_is_no_channel():
    is_open = np.zeros((6, 6, 6), bool)
    is_open[np.ix_([0, -1], [0, -1], [0, -1])] = True
    assert not in_channel(is_open).any()

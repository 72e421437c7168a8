import numpy as np
from ase import Atoms
from hypothesis import given
from hypothesis import strategies as st

from mfnb.core.neighbours import inverse, neighbour_list, reduced_cell
from tests import reference

SEEDS = st.integers(0, 10**6)


def skewed(rng, cell):
    for _ in range(3):
        i, j = rng.permutation(3)[:2]
        cell = cell.copy()
        cell[i] += rng.integers(-4, 5) * cell[j]
    return cell


@given(SEEDS, st.integers(1, 40), st.floats(0.5, 7))
def test_neighbours_match_brute_force_in_any_cell(seed, count, cutoff):
    rng = np.random.default_rng(seed)
    cell = np.diag(rng.uniform(2, 16, 3)) + rng.uniform(-0.5, 0.5, (3, 3))
    atoms = Atoms(numbers=[1] * count, positions=rng.uniform(-60, 60, (count, 3)), cell=cell, pbc=True)
    centres = rng.permutation(count)[:3]
    starts, indices, vectors = neighbour_list(skewed(rng, cell), atoms.positions, centres, cutoff)
    for c, centre in enumerate(centres):
        own = slice(starts[c], starts[c + 1])
        found = sorted((j, *v.round(6)) for j, v in zip(indices[own], vectors[own], strict=True))
        expected = sorted((j, *v.round(6)) for j, v in reference.neighbours(atoms, centre, cutoff))
        np.testing.assert_allclose(found, expected, atol=2e-6)


def test_a_dense_cluster_overflows_nothing():
    positions = np.random.default_rng(0).uniform(0, 1, (200, 3))
    starts, _, _ = neighbour_list(20 * np.eye(3), positions, np.arange(200), 2.0)
    assert (np.diff(starts) == 199).all()


@given(SEEDS)
def test_reduction_finds_the_shortest_basis_of_the_same_lattice(seed):
    rng = np.random.default_rng(seed)
    cell = skewed(rng, np.diag(rng.uniform(2, 9, 3)) + rng.uniform(-1, 1, (3, 3)))
    reduced = reduced_cell(cell)
    change = reduced @ inverse(cell)
    np.testing.assert_allclose(change, change.round(), atol=1e-7)
    assert round(np.linalg.det(change)) == 1
    minkowski = Atoms(cell=cell, pbc=True).cell.minkowski_reduce()[0]
    np.testing.assert_allclose(np.sort(np.linalg.norm(reduced, axis=1)), np.sort(minkowski.lengths()))

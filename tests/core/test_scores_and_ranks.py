import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from mfnb.core import designs, ranks, scores
from mfnb.core.screening import screening_index
from tests import reference

TIED = arrays(np.float32, (2, 9, 4), elements=st.integers(0, 5))


def test_straight_line_intervals_cover_95_percent():
    rng, inside = np.random.default_rng(0), []
    for _ in range(3000):
        x = rng.normal(size=7)
        y = 2 * x + rng.normal(size=7)
        line, width = scores.straight_line(x[:6], y[:6], x[6:])
        inside.append(abs(line[0] - y[6]) < width[0])
    assert np.mean(inside) == pytest.approx(0.95, abs=0.012)
    assert line[0] == pytest.approx(np.polyval(np.polyfit(x[:6], y[:6], 1), x[6]))


@given(TIED, st.integers(1, 9))
def test_top_counts_share_ties(draws, top):
    lowest, highest = (stats.rankdata(draws[0], method, axis=0) for method in ("min", "max"))
    expected = np.clip((top - lowest + 1) / (highest - lowest + 1), 0, 1).sum(axis=1)
    np.testing.assert_allclose(ranks.top_counts(draws[0], top)[0], expected)


@given(TIED)
def test_pareto_fronts_match_all_pairs(draws):
    expected = np.column_stack([reference.pareto_front(draws[:, :, s].T) for s in range(4)])
    np.testing.assert_array_equal(ranks.pareto_fronts(draws), expected)


def test_thompson_picks_never_repeat():
    draws = np.array([[0, 0, 0, 0], [1, 1, 1, 1], [3, 2, 2, 2], [2, 3, 3, 3]], np.float32)
    assert ranks.thompson_picks(draws[1:]).tolist() == [0, 1, 2]


def test_variance_reducer_matches_conditioning():
    rng = np.random.default_rng(0)
    covariance, weights = reference.gaussian_kernel(rng.normal(size=(30, 2)), 1, 0.05), rng.random(30)
    reducer = designs.VarianceReducer(covariance, weights)
    for point in (3, 17, 8):
        reducer.take(point)
        covariance = covariance - np.outer(covariance[point], covariance[point]) / covariance[point, point]
    expected = weights @ covariance**2 / np.maximum(np.diag(covariance), 1e-9) / weights.sum()
    np.testing.assert_allclose(reducer.gains()[~reducer.taken], expected[~reducer.taken], rtol=1e-3)


def test_maximin_takes_the_farthest_point_each_time():
    points = np.random.default_rng(0).normal(size=(50, 3))
    chosen = [0, *designs.maximin(points, np.array([0]), np.arange(1, 50), 8, np.random.default_rng(0))]
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert all(chosen[k] == distances[chosen[:k]].min(axis=0).argmax() for k in range(1, 9))


def test_cluster_centres_take_one_point_of_each_cluster():
    rng = np.random.default_rng(0)
    points = np.repeat(20 * np.eye(4), 25, axis=0) + rng.normal(size=(100, 4))
    assert sorted(designs.cluster_centres(points, np.arange(0), np.arange(100), 4, rng) // 25) == [0, 1, 2, 3]
    assert sorted(designs.cluster_centres(points, np.array([0]), np.arange(1, 100), 3, rng) // 25) == [1, 2, 3]


def test_screening_pays_only_for_doubtful_crystals_and_informative_steps():
    chance, share = np.array([0.02, 0.02, 0.99]), np.array([0.9, 0.0, 0.9])
    index = screening_index(chance, share, 2.0, np.full(3, 100.0))
    assert list(index > chance / 100) == [True, False, False]

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

from mfnb.core import kernels
from mfnb.core.autoregressive import Known, Values, fit_level
from mfnb.core.hyperparameters import Hyperparameters, Objective, Recipe, Training
from mfnb.core.kernels import Kernel, LogNormal, Term
from tests import reference

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
BASE = RNG.normal(-90, 5, 40)
MIDDLE = 1.2 * BASE + 3 * np.sin(X[:, 0]) + X[:, 1]
TOP = 0.9 * MIDDLE + 7 + X[:, 2] ** 2
ALL = np.arange(40)


def observed(values, rows, errors=0.0):
    return Values(len(values), rows, values[rows], np.zeros(len(rows)) + errors)


def published(length=LogNormal(1.5)):  # noqa: B008
    return Recipe((Term("x", X, "gaussian", LogNormal(1), length),), LogNormal(1e-5), 0.5, LogNormal(1), 1, 1, 1, False)


def mixed(x=X):
    terms = (
        Term("a", x, "matern", LogNormal(0.5, 1), LogNormal(2, 1), per_feature=True),
        Term("b", x[:, :2], "gaussian", LogNormal(0.2, 1), LogNormal(1, 1)),
        Term("c", x, "linear", LogNormal(0.1, 1)),
    )
    return Recipe(
        terms, LogNormal(0.05, 1), 1, LogNormal(0.1, 1), 0, 2, 2, shared_spread=1, noise_growth=LogNormal(1.5, 0.3)
    )


def test_kernels_match_scikit_learn():
    lengths = np.array([0.7, 2.0, 1.3])
    kernel = Kernel(mixed().terms, np.array([2.0, 3.0, 0.5]), (lengths, np.array([0.9]), np.empty(0)), 0.1)
    expected = 2 * Matern(lengths, nu=1.5)(X) + 3 * RBF(0.9)(X[:, :2]) + 0.5 * DotProduct(0)(X) + 0.1 * np.eye(40)
    np.testing.assert_allclose(kernel.matrix(ALL, ALL), expected, atol=1e-12)
    np.testing.assert_allclose(kernel.matrix(ALL[5:9], ALL[::-1].copy()), expected[5:9, ::-1], atol=1e-12)
    np.testing.assert_allclose(kernel.diagonal(ALL), np.diag(expected))


def two_levels():
    correlation = reference.gaussian_kernel(X, 1.5, 1e-5)
    middle = fit_level(published(), observed(MIDDLE, ALL[:20]), Known(BASE))
    return correlation, middle, fit_level(published(), observed(TOP, ALL[:9]), middle)


def test_posterior_matches_the_papers_equations_with_dense_algebra():
    correlation, middle, top = two_levels()
    mean, variance, _ = reference.published_level(correlation, ALL[:20], MIDDLE[:20], BASE, np.zeros(40))
    np.testing.assert_allclose(middle.mean, mean, rtol=1e-8)
    np.testing.assert_allclose(middle.variance, variance, rtol=1e-6, atol=1e-8)
    mean, variance, _ = reference.published_level(correlation, ALL[:9], TOP[:9], mean, variance)
    np.testing.assert_allclose(top.mean, mean, rtol=1e-8)
    np.testing.assert_allclose(top.variance, variance, rtol=1e-6, atol=1e-8)
    assert top.dof == 9 + 2


def test_posterior_matches_monte_carlo_integration():
    (correlation, _, top), rng = two_levels(), np.random.default_rng(1)
    mean, variance, lower = reference.published_level(correlation, ALL[:20], MIDDLE[:20], BASE, np.zeros(40))
    upper = reference.published_level(correlation, ALL[:9], TOP[:9], mean, variance)[2]
    below = (reference.published_draw(correlation, ALL[:20], MIDDLE[:20], BASE, lower, rng) for _ in range(4000))
    draws = np.array([reference.published_draw(correlation, ALL[:9], TOP[:9], draw, upper, rng) for draw in below])[
        :, 9:
    ]
    assert np.abs((draws.mean(axis=0) - top.mean[9:]) / np.sqrt(top.variance[9:])).max() < 0.07
    np.testing.assert_allclose(draws.var(axis=0), top.variance[9:], rtol=0.12)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("top_rows", [ALL[:12], ALL[14:26]], ids=["nested", "not nested"])
def test_joint_draws_have_the_posterior_moments(monkeypatch, exact, top_rows):
    monkeypatch.setattr(kernels, "EXACT_DRAWS", 1000 if exact else 0)
    middle = fit_level(mixed(), observed(MIDDLE, ALL[:20]), Known(BASE))
    top = fit_level(mixed(), observed(TOP, top_rows, errors=np.arange(12) % 2 * 0.5), middle)
    rng, covariance = np.random.default_rng(2), top.covariance(ALL, ALL)
    draws = np.hstack([top.deviations(ALL, 1000, rng) for _ in range(30)])
    scale = np.sqrt(np.maximum(top.variance, 1e-9))
    np.testing.assert_allclose(np.diag(covariance), top.variance, rtol=1e-6, atol=1e-12)
    assert np.abs(draws.mean(axis=1) / scale).max() < 0.03
    assert np.abs((np.cov(draws) - covariance) / np.outer(scale, scale)).max() < 0.06
    assert not draws[top_rows[::2]].any()


def test_data_that_are_not_nested_match_one_joint_gaussian():
    """With the slope and scales pinned, the recursion must equal conditioning both levels at once."""
    terms = (Term("x", X, "gaussian", LogNormal(1), LogNormal(1.5)),)
    pinned = Recipe(terms, LogNormal(0.01), 0.8, LogNormal(1e-14), 1e14, 1e9, 1e9, False)
    top = fit_level(pinned, observed(TOP, ALL[15:25]), fit_level(pinned, observed(MIDDLE, ALL[:20])))
    k = reference.gaussian_kernel(X, 1.5, 0.01)
    joint, rows = np.block([[k, 0.8 * k], [0.8 * k, 1.64 * k]]), np.r_[0:20, 55:65]
    gain = np.linalg.solve(joint[np.ix_(rows, rows)], joint[rows, 40:]).T
    np.testing.assert_allclose(top.mean, gain @ np.r_[MIDDLE[:20], TOP[15:25]], rtol=1e-4)
    np.testing.assert_allclose(top.variance, np.diag(joint[40:, 40:] - gain @ joint[rows, 40:]), rtol=1e-3, atol=1e-6)


def training(count=25):
    return Training(
        ALL[:count], MIDDLE[:count], np.column_stack([np.ones(count), BASE[:count]]), np.zeros((count, count))
    )


def test_gradient_matches_finite_differences():
    space = Hyperparameters(mixed(), X[:, 0])
    objective, logs = Objective(space, training()), space.median + RNG.normal(0, 0.5, len(space.median))
    np.testing.assert_allclose(
        objective.value_and_gradient(logs)[1], approx_fprime(logs, objective.value, 1e-6), atol=2e-4
    )


def test_length_scale_is_at_the_mode_of_the_marginal_likelihood():
    data = training()

    def evidence(length):
        shape = reference.gaussian_kernel(X[:25], length, 1e-5) + data.trend @ data.trend.T
        residuals = data.values - 0.5 * BASE[:25]
        return -0.5 * np.linalg.slogdet(shape)[1] - 27 / 2 * np.log(2 + residuals @ np.linalg.solve(shape, residuals))

    level = fit_level(published(LogNormal(1, np.inf)), observed(MIDDLE, ALL[:25]), Known(BASE))
    assert evidence(level.kernel.lengths[0][0]) >= max(map(evidence, np.geomspace(0.3, 6, 200))) - 1e-3


def test_leaving_one_out_equals_refitting():
    level = fit_level(published(), observed(MIDDLE, ALL[:20]), Known(BASE))
    without = fit_level(published(), observed(MIDDLE, ALL[1:20]), Known(BASE))
    assert level.left_out()[0][0] == pytest.approx(without.mean[0])


@pytest.mark.parametrize("seed", range(12))
def test_a_free_search_survives_near_duplicates_and_rough_values(seed):
    rng, free = np.random.default_rng(seed), LogNormal(1, np.inf)
    x = np.column_stack([rng.integers(0, 3, (80, 3)) * 9.7, rng.normal(0, 1e-3, 80)])
    recipe = Recipe((Term("x", x, "matern", free, free, True),), LogNormal(0.1, np.inf), 1, LogNormal(1), 0, 1.5, 1.5)
    level = fit_level(recipe, observed(np.sin(40 * x[:, :3].sum(axis=1)), np.arange(60)))
    assert np.isfinite(level.deviations(np.arange(80), 5, rng)).all()

import numpy as np
import pytest
from scipy import signal

from mfnb.core.porosity.equation_of_state import fugacity
from mfnb.core.porosity.gcmc import Chain, simulation_box
from mfnb.core.porosity.lennard_jones import LennardJones
from mfnb.core.porosity.time_series import correlated_average
from mfnb.evaluators.uff_trappe import METHANE_CRITICAL_POINT

CELL = np.array([[13.0, 0, 0], [3, 13, 0], [-2, 3, 12.5]])


def mean_count(box, activity, samples=4000):
    return correlated_average(Chain(box, activity, np.random.default_rng(0)).run(samples, 200)[200:])


def test_an_ideal_gas_follows_henrys_law():
    weights = np.random.default_rng(0).lognormal(0, 1.5, (9, 8, 7)).astype(np.float32)
    box = simulation_box(CELL, weights, LennardJones(np.zeros(1), np.ones(1), 12.0, False, True), 300)
    count = mean_count(box, 0.008)
    assert count.mean == pytest.approx(0.008 * box.volume * weights.mean(), abs=4 * count.error)
    assert count.error < 0.005 * count.mean


@pytest.mark.parametrize(("shifted", "tail"), [(False, True), (True, False)])
def test_a_few_sites_match_the_sum_over_all_states(shifted, tail):
    rng, shape = np.random.default_rng(1), (18, 18, 18)
    points = np.unique(rng.integers(-5, 5, (7, 3)), axis=0)
    points = np.vstack([points, points + np.array([1, 0, 1])])  # within one translation
    weights = np.zeros(shape, np.float32)
    weights[tuple(points.T)] = site_weights = rng.uniform(20, 600, len(points))
    gas = LennardJones(np.array([300.0]), np.array([3.4]), 6.0, shifted, tail)
    box = simulation_box(CELL, weights, gas, 300)
    assert box.repeats.tolist() == [1, 1, 1]

    fractions = (points[:, None] - points) / shape
    r = np.linalg.norm((fractions - np.rint(fractions)) @ CELL, axis=-1) + 99 * np.eye(len(points))
    pair = np.where(r < 6, 4 * ((3.4 / r) ** 12 - (3.4 / r) ** 6 - shifted * ((3.4 / 6) ** 12 - (3.4 / 6) ** 6)), 0)
    states = (np.arange(2 ** len(points))[:, None] >> np.arange(len(points))) & 1
    counts = states.sum(1)
    energies = ((states @ pair) * states).sum(1) / 2 + counts**2 * gas.tail() / (2 * box.volume * 300)
    probabilities = np.exp(states @ np.log(0.004 * site_weights * box.volume / weights.size) - energies)

    count = mean_count(box, 0.004)
    assert count.mean == pytest.approx(np.average(counts, weights=probabilities), abs=4 * count.error)
    assert count.error < 0.01


@pytest.mark.parametrize(("length", "caution"), [(400, 1.35), (4000, 1.15)])
def test_errors_of_correlated_series_match_their_scatter(length, caution):
    series = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(400, length + 100)))[:, 100:]
    means, errors, _ = np.array([correlated_average(row) for row in series]).T
    assert 0.9 < np.sqrt(np.mean(errors**2)) / means.std() < caution


def test_a_constant_series_has_no_error():
    assert correlated_average(np.full(50, 0.1))[:2] == pytest.approx((0.1, 0))


def test_fugacity():
    assert fugacity(METHANE_CRITICAL_POINT, 298, 1e-6) == pytest.approx(1e-6)
    assert fugacity(METHANE_CRITICAL_POINT, 298, 65) / 65 == pytest.approx(0.87297, abs=1e-4)  # as RASPA 3 prints it
    # Liquid methane boils at 10.4 bar at 150 K, and its fugacity then hardly follows the pressure.
    assert fugacity(METHANE_CRITICAL_POINT, 150, 15) == pytest.approx(
        fugacity(METHANE_CRITICAL_POINT, 150, 11), rel=0.02
    )

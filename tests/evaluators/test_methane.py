import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from ase.build import bulk, make_supercell
from ase.data import chemical_symbols

from mfnb.core import progress
from mfnb.errors import Cancelled, InputError
from mfnb.evaluators.methane import UFF_TRAPPE, MethaneCapacity, MethaneEstimate

QUICK = MethaneCapacity(cutoff=8, spacing=0.4, tolerance=1.5)


@pytest.fixture
def slit():
    """Sheets of carbon 11 Å apart."""
    return Atoms("C2", scaled_positions=[[0, 0, 0], [1 / 3, 2 / 3, 0]], cell=[2.46, 2.46, 11, 90, 90, 120], pbc=True)


@pytest.fixture
def cages():
    """Cubic rooms 10 Å wide with solid walls."""
    points = [p for p in np.ndindex(5, 5, 5) if 0 in p]
    return Atoms(f"C{len(points)}", 2 * np.array(points), cell=[10, 10, 10], pbc=True)


def assert_agree(a, b):
    assert a.value == pytest.approx(b.value, abs=4 * np.hypot(a.error, b.error))


def test_an_empty_cell_follows_the_virial_series():
    r = np.linspace(1, 60, 60001)
    second = (
        2 * np.pi * (1 / 3 - np.trapezoid(r**2 * np.expm1(-4 * 148 / 298 * ((3.73 / r) ** 12 - (3.73 / r) ** 6)), r))
    )
    third = 0.437 * (2 * np.pi / 3 * 3.73**3) ** 2  # of the Lennard-Jones fluid at a reduced temperature of 2
    density = activity = 0.87297 * 65e5 * 1e-30 / (1.380649e-23 * 298)
    for _ in range(20):
        density = activity * np.exp(-2 * second * density - 1.5 * third * density**2)
    loading = MethaneCapacity(spacing=0.5, tolerance=0.15).loading(Atoms(cell=[8, 8, 8]), 65)
    assert loading.value == pytest.approx(density / 2.68678e-5, rel=0.01)


@pytest.mark.parametrize("tail_correction", [False, True])
def test_low_pressure_follows_henrys_law_for_a_lone_atom(tail_correction):
    r = np.linspace(1, 8, 7001)
    well = 4 * 700 * ((3.5 / r) ** 12 - (3.5 / r) ** 6)
    excess = np.trapezoid(4 * np.pi * r**2 * np.expm1(-well / 298), r) - 4 * np.pi / 3
    tail = 16 * np.pi * 700 * 3.5**3 * ((3.5 / 8) ** 9 / 9 - (3.5 / 8) ** 3 / 3) / 16**3
    expected = 0.5 / 1.01325 * 273.15 / 298 * (1 + excess / 16**3) * np.exp(-tail_correction * tail / 298)
    evaluator = replace(QUICK, parameters={"CH4-C": (700, 3.5)}, tail_correction=tail_correction, tolerance=0.002)
    assert evaluator.loading(Atoms("C", cell=[16, 16, 16]), 0.5).value == pytest.approx(expected, rel=0.012)


def test_capacity_is_the_difference_of_two_loadings(slit):
    capacity, high, low = QUICK(slit), QUICK.loading(slit, 65), QUICK.loading(slit, 5.8)
    assert 0 < capacity.error <= QUICK.tolerance
    assert capacity.value == pytest.approx(high.value - low.value, abs=4 * np.sqrt(3) * QUICK.tolerance)
    assert high.value > low.value > 20


def test_the_choice_of_cell_does_not_matter(slit):
    other = make_supercell(slit, [[2, 0, 0], [5, 1, 0], [3, -4, 1]])
    other.positions += [40.1, -13.3, 7.7]
    other.rotate(40, (1, 2, 3), rotate_cell=True)
    assert_agree(QUICK(slit), QUICK(other))


def test_the_estimate_agrees_with_the_full_run(slit):
    assert_agree(MethaneEstimate(cutoff=8)(slit), replace(QUICK, spacing=0.25)(slit))


def test_errors_match_the_scatter_between_seeds(slit):
    values, errors = np.array([replace(QUICK, seed=seed, high_pressure=20)(slit) for seed in range(20)]).T
    assert 0.6 < values.std(ddof=1) / errors.mean() < 1.5


def test_pockets_are_blocked_unless_switched_off(cages):
    assert QUICK(cages) == (0, 0)
    assert replace(QUICK, block_pockets=False).loading(cages, 65).value > 30


def test_a_dense_crystal_holds_nothing():
    assert replace(QUICK, block_pockets=False)(bulk("C")) == (0, 0)


def test_shifting_weakens_adsorption(slit):
    assert replace(QUICK, shifted=True).loading(slit, 2).value < 0.9 * QUICK.loading(slit, 2).value


def test_evaluators_are_seeded_frozen_and_picklable(slit):
    evaluator = MethaneEstimate(cutoff=8, parameters=UFF_TRAPPE)
    copy = pickle.loads(pickle.dumps(evaluator))
    assert copy == evaluator and hash(copy) == hash(evaluator)
    assert copy(slit) == evaluator(slit) != replace(evaluator, seed=1)(slit)
    with pytest.raises(FrozenInstanceError):
        evaluator.seed = 2


def test_every_form_of_table_gives_the_same_result(slit):
    frame = pd.DataFrame({"type": ["C", "CH4"], "epsilon_K": [37.0, 148], "sigma_A": [3.27, 3.73]})
    tables = [frame, frame.set_index("type"), {"C": (37, 3.27)}, {("C", "CH4"): (74, 3.5)}, {"CH4-C": (74, 3.5)}]
    results = {MethaneEstimate(cutoff=8, parameters=table)(slit) for table in tables}
    assert len(results) == 1
    assert MethaneEstimate(cutoff=8)(slit) not in results


def test_uff_covers_hydrogen_to_lawrencium():
    assert set(UFF_TRAPPE) == {*chemical_symbols[1:104], "CH4"}
    assert UFF_TRAPPE["C"] == pytest.approx((52.84, 3.431), rel=2e-4)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"temperature": 25}, "in K, above 90"),
        ({"high_pressure": 6.5e6}, "in bar"),
        ({"spacing": float("nan")}, "in Å"),
        ({"low_pressure": 70}, "below high_pressure"),
        ({"seed": 0.5}, "whole number"),
        ({"parameters": "table.csv"}, "read_csv"),
        ({"parameters": {"C": (-1, 3)}}, "epsilon in K"),
        ({"parameters": {"C": 3}}, "epsilon in K"),
        ({"parameters": {"C-O": (1, 3)}}, "CH4-O"),
        ({"parameters": {"C-CH4": (1, 3), "CH4-C": (2, 3)}}, "twice"),
        ({"parameters": pd.DataFrame({"a": [1]})}, "'epsilon'"),
    ],
)
def test_bad_settings_are_refused(settings, remedy):
    with pytest.raises(InputError, match=remedy):
        MethaneCapacity(**settings)


@pytest.mark.parametrize(
    ("atoms", "remedy"),
    [
        (Atoms("C"), "three cell vectors"),
        (Atoms("C", [[np.nan, 0, 0]], cell=[9, 9, 9]), "not a finite number"),
        (Atoms("Og", cell=[9, 9, 9]), "parameters for Og"),
        (Atoms("C", cell=[300, 300, 300]), "Raise max_memory"),
    ],
)
def test_bad_crystals_are_refused(atoms, remedy):
    with pytest.raises(InputError, match=remedy):
        MethaneCapacity()(atoms)


def test_absurdly_strong_binding_is_refused(slit):
    with pytest.raises(InputError, match="epsilon is in K"):
        replace(QUICK, parameters={"C": (1e6, 3.4)})(slit)


def test_a_long_run_can_be_cancelled(slit):
    def cancel(label, done, total):
        if label == "Monte Carlo" and done > 2000:
            raise Cancelled

    with progress.listening(cancel), pytest.raises(Cancelled):
        replace(QUICK, tolerance=1e-6, max_cycles=10**9)(slit)

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, make_supercell, molecule
from hypothesis import given, settings
from hypothesis import strategies as st

from mfnb.descriptors.pores import PORE_FEATURES, pore_features, pore_geometry
from mfnb.errors import InputError


def arrays(atoms):
    return atoms.cell.array, atoms.positions, atoms.numbers


def named_features(atoms):
    return dict(zip(PORE_FEATURES, pore_features(*arrays(atoms)), strict=True))


def benzene():
    atoms = molecule("C6H6")
    atoms.set_cell([[9, 0, 0], [2, 8.5, 0], [1, -2, 6]])
    atoms.pbc = True
    return atoms


def test_a_lone_atom_has_the_features_of_a_sphere():
    features = named_features(Atoms("C", cell=[10, 10, 10]))
    assert len(features) == 28
    expected = {
        "density (g/cm³)": 12.011 * 1.66054 / 1000,
        "void fraction": 1 - 4 / 3 * np.pi * 1.7**3 / 1000,
        "largest included sphere (Å)": 10 * 3**0.5 - 3.4,
        "largest free sphere in three dimensions (Å)": 10 * 2**0.5 - 3.4,
        "accessible area, 1.2 Å probe (m²/g)": 4 * np.pi * 2.9**2 * 6022.14 / 12.011,
        "accessible area, 1.8 Å probe (m²/cm³)": 4 * np.pi * 3.5**2 * 10,
        "enclosed area, 1.8 Å probe (m²/cm³)": 0,
        "accessible volume fraction, 2.6 Å probe": 1 - 4 / 3 * np.pi * 4.3**3 / 1000,
        "channel dimensionality, 2.6 Å probe": 3,
        "mean pore size (Å)": 10 * 3**0.5 - 3.4,
        "volume fraction in pores of 2 to 5 Å": 0,
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    assert 0.9 < features["volume fraction in pores over 10 Å"] < features["void fraction"]


def test_a_crystal_without_space_has_only_a_density():
    features = pore_features(*arrays(bulk("C")))
    assert features[0] == pytest.approx(3.51, abs=0.01)
    assert not features[1:].any()


def test_one_probe_agrees_with_the_features():
    geometry, features = pore_geometry(*arrays(benzene())), named_features(benzene())
    assert geometry.free_sphere == features["largest free sphere (Å)"] > 0
    assert geometry.accessible_area == features["accessible area, 1.2 Å probe (m²/g)"] > 0
    assert geometry.accessible_fraction == features["accessible volume fraction, 1.2 Å probe"]


def test_larger_atoms_equal_a_larger_probe():
    small = pore_geometry(*arrays(benzene()), probe_radius=1.0, radii=np.full(12, 1.2))
    large = pore_geometry(*arrays(benzene()), probe_radius=0.5, radii=np.full(12, 1.7))
    assert small.accessible_area == pytest.approx(large.accessible_area)
    assert small.included_sphere == pytest.approx(large.included_sphere + 1)


@settings(deadline=None, derandomize=True, max_examples=15)
@given(st.integers(0, 10**6))
def test_features_do_not_depend_on_how_the_crystal_is_written(seed):
    rng = np.random.default_rng(seed)
    atoms = make_supercell(benzene(), np.diag(rng.integers(1, 3, 3)))
    atoms = atoms[rng.permutation(len(atoms))]
    atoms.set_cell((np.eye(3) + np.triu(rng.integers(-9, 9, (3, 3)), 1)) @ atoms.cell.array * rng.choice([-1, 1]))
    atoms.positions += rng.normal(size=3) + rng.integers(-20, 20, (len(atoms), 3)) @ atoms.cell.array
    atoms.rotate(rng.uniform(0, 360), rng.normal(size=3), rotate_cell=True)
    expected = named_features(benzene())
    for name, value in named_features(atoms).items():
        tolerance = 0.003 if "sphere" in name else 0.03 * expected[name] + (0.05 if "Å)" in name else 0.015)
        assert value == pytest.approx(expected[name], abs=tolerance), name


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(0, 10**6), st.booleans())
def test_features_are_finite_for_any_crystal(seed, symmetric):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 20)
    cell = np.diag(rng.choice([1.5, 3, 6, 12, 40], 3))
    fractions = rng.integers(0, 4, (count, 3)) / 4 if symmetric else rng.random((count, 3))
    features = pore_features(cell, fractions @ cell, rng.choice([1, 6, 8, 19], count))
    assert np.isfinite(features).all() and (features >= 0).all()
    included, on_path, *free = features[2:7]
    assert included >= on_path >= free[0] >= free[1] >= free[2]


def test_threads_give_the_same_features():
    crystals = [arrays(benzene().repeat((n, 1, 2))) for n in (1, 2, 3)] * 4
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda crystal: pore_features(*crystal), crystals))
    assert np.array_equal(threaded, [pore_features(*crystal) for crystal in crystals])


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"cell": np.zeros((3, 3))}, "three cell vectors"),
        ({"positions": [[np.nan, 0, 0]]}, "not a finite number"),
        ({"positions": np.zeros((0, 3)), "numbers": []}, "at least one atom"),
        ({"numbers": [6, 6]}, "for each atom"),
        ({"numbers": [200]}, "periodic table"),
        ({"probe_radius": -1}, "0 Å or more"),
        ({"radii": [0.0]}, "radii in Å"),
    ],
)
def test_bad_input_is_refused(changes, remedy):
    with pytest.raises(InputError, match=remedy):
        pore_geometry(**{"cell": 5 * np.eye(3), "positions": np.zeros((1, 3)), "numbers": [6], **changes})

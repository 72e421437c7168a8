import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from hypothesis import given, settings
from hypothesis import strategies as st

import mfnb
from mfnb.cache import cache_folder
from tests import reference
from tests.samples import disguised, packed, water_landscape

PAPER = mfnb.SymmetryFunctions()


def assert_close(found, expected):
    assert np.abs(found - expected).max() < 1e-5 * np.abs(expected).max()


def test_the_papers_settings_match_the_naive_reference(oxalic):
    atoms = oxalic[oxalic.ids[3]]
    features = PAPER.per_atom(atoms)
    assert features.shape == (len(atoms), 3 * 32 + 6 * 64)
    for centre in (0, 7):
        assert_close(features[centre], reference.symmetry_functions(atoms, centre, PAPER))


def test_a_tiny_cell_with_collinear_neighbours():
    atoms = bulk("Cu", "sc", 2.4)
    assert_close(PAPER.per_atom(atoms)[0], reference.symmetry_functions(atoms, 0, PAPER))


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 127), st.integers(1, 9), st.integers(1, 9))
def test_any_settings_skewed_cells_and_atoms_outside(seed, zeta, shifts, angles):
    rng = np.random.default_rng(seed)
    functions = mfnb.SymmetryFunctions(
        4.5, rng.uniform(0.5, 60), 3 * shifts, 3.8, rng.uniform(0.5, 9), shifts, angles, zeta
    )
    atoms = packed("HCN", length=3.4, seed=seed)
    other = atoms.copy()
    other.set_cell(np.array([[1, 7, 0], [0, 1, 0], [-5, 3, 1]]) @ atoms.cell.array)
    other.positions += rng.integers(-9, 9, (3, 3)) @ atoms.cell.array
    assert_close(functions.per_atom(other)[1], reference.symmetry_functions(atoms, 1, functions))


def test_a_molecule_without_a_cell_has_no_images():
    boxed = molecule("H2O", cell=[40, 40, 40], pbc=True)
    assert_close(PAPER.per_atom(molecule("H2O")), PAPER.per_atom(boxed))


def test_per_crystal_ignores_rotation_order_cell_and_symmetry(oxalic):
    structures = {name: oxalic[name] for name in oxalic.ids[:4]}
    features = PAPER.per_crystal(mfnb.Landscape.from_atoms(structures))
    broken = {name: disguised(atoms) for name, atoms in structures.items()}
    assert_close(PAPER.per_crystal(mfnb.Landscape.from_atoms(broken)), features)
    atoms, classes = oxalic[oxalic.ids[0]], oxalic.crystals[0].atom_classes
    means = [PAPER.per_atom(atoms)[classes == label].mean(axis=0) for label in set(classes)]
    assert_close(np.sort(PAPER.per_crystal(atoms)), np.sort(np.concatenate(means)))


def test_the_disk_cache_is_used_and_disposable(monkeypatch, tmp_path):
    monkeypatch.setenv("MFNB_CACHE", str(tmp_path))
    first = PAPER.per_crystal(water_landscape(3))
    with monkeypatch.context() as patch:
        patch.setattr(mfnb.SymmetryFunctions, "at", None)
        np.testing.assert_array_equal(PAPER.per_crystal(water_landscape(3)), first)
    next(cache_folder().glob("*.npz")).write_bytes(b"damaged")
    np.testing.assert_array_equal(PAPER.per_crystal(water_landscape(3)), first)
    assert mfnb.SymmetryFunctions(angles=3).per_crystal(water_landscape(3)).shape != first.shape


def test_atoms_are_concatenated_only_where_that_is_defined(oxalic):
    assert PAPER.per_molecule(oxalic.select(oxalic.ids[:5])).shape == (5, 8 * 480)
    assert PAPER.per_molecule(water_landscape(3)) is None


def test_bad_settings_are_refused():
    with pytest.raises(mfnb.InputError, match="zeta"):
        mfnb.SymmetryFunctions(zeta=2.5)
    with pytest.raises(mfnb.InputError, match="no atoms"):
        PAPER.per_atom(Atoms())

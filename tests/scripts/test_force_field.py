import itertools

import numpy as np
import pytest
from ase import Atoms

from scripts.forcefield.energy import chart_around, enthalpy, lattice_energy
from scripts.forcefield.minimise import lowest_curvature, minimise
from scripts.forcefield.packing import atom_positions, make_packing, volume_per_molecule, without_symmetry
from scripts.forcefield.parameters import COULOMB, exp6_parameters
from scripts.forcefield.potential import build_potential
from scripts.molecules import sketches
from scripts.search.starts import empty_packing, random_start

GROUPS = ["P1", "P-1", "P21/c", "C2/c", "P212121", "P41", "R-3"]


def charged_oxalic_acid(scale=1.0):
    molecule = sketches.oxalic_acid()
    molecule.set_initial_charges(scale * np.array([0.6, -0.5, -0.55, 0.45] * 2))
    return molecule


@pytest.fixture(scope="module")
def potential():
    return build_potential(charged_oxalic_acid())


def start(potential, group):
    return random_start(potential, empty_packing(group), np.random.default_rng(0))


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("free", [False, True])
def test_gradient_matches_finite_differences(potential, group, free):
    packing = start(potential, group)
    chart = chart_around(potential, without_symmetry(packing) if free else packing)
    point = np.random.default_rng(1).normal(0, 0.15, chart.size)
    numerical = [
        (enthalpy(potential, chart, point + move, 0.1)[0] - enthalpy(potential, chart, point - move, 0.1)[0]) / 2e-5
        for move in 1e-5 * np.eye(chart.size)
    ]
    np.testing.assert_allclose(enthalpy(potential, chart, point, 0.1)[1], numerical, atol=1e-3)


@pytest.mark.parametrize("group", GROUPS)
def test_energy_depends_on_neither_symmetry_nor_cutoff(potential, group):
    packing = start(potential, group)
    energy = lattice_energy(potential, packing)
    assert lattice_energy(potential, without_symmetry(packing)) == pytest.approx(energy, abs=1e-8)
    assert lattice_energy(build_potential(charged_oxalic_acid(), 16.0), packing) == pytest.approx(energy, abs=0.01)


def test_rock_salt_has_its_madelung_constant():
    spacing = 3.0
    cell = spacing * (1 - np.eye(3))
    packing = make_packing(cell, np.zeros((1, 3)), np.eye(3)[None], np.eye(3)[None], np.zeros((1, 3)))
    neutral, charged = (
        lattice_energy(build_potential(Atoms("CO", [[0, 0, 0], [spacing, 0, 0]], charges=[q, -q])), packing)
        for q in (0.0, 1.0)
    )
    # A lattice energy leaves out the attraction within the ion pair.
    assert 1 - (charged - neutral) * spacing / COULOMB == pytest.approx(1.747565, abs=2e-5)


def test_exp6_matches_a_direct_sum():
    molecule = charged_oxalic_acid(scale=0.0)
    potential = build_potential(molecule)
    packing = minimise(potential, start(potential, "P21"), 1e-2)
    positions = atom_positions(without_symmetry(packing), potential.body)
    shifts = np.array(list(itertools.product(range(-13, 14), repeat=3))) @ packing.cell
    others = (positions + shifts[:, None, None]).reshape(-1, len(molecule), 3)
    others = others[np.abs(others - positions[0]).max(axis=(1, 2)) > 1e-9]
    r = np.linalg.norm(others[:, None] - positions[0][:, None], axis=-1)
    a, b, c = exp6_parameters(molecule)
    pairs = np.sqrt(np.outer(a, a)) * np.exp(-np.add.outer(b, b) / 2 * r) - np.sqrt(np.outer(c, c)) / r**6
    cutoff = 30.0
    tail = -2 * np.pi * np.sqrt(c).sum() ** 2 / (3 * volume_per_molecule(packing) * cutoff**3)
    assert lattice_energy(potential, packing) == pytest.approx(pairs[r < cutoff].sum() / 2 + tail, abs=0.01)


def test_minimiser_ends_in_a_minimum(potential):
    packing = minimise(potential, start(potential, "P1"), 1e-3)
    chart = chart_around(potential, packing)
    assert np.abs(enthalpy(potential, chart, np.zeros(chart.size), 0.0)[1]).max() < 5e-3
    assert lowest_curvature(potential, packing) > 0

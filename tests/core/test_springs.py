"""The coordinates and springs of the relaxation, against finite differences and ASE's geometry."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.spacegroup import crystal
from ase.stress import voigt_6_to_full_3x3_stress

from mfnb.core import internal_coordinates as internal
from mfnb.core.motions import Motions
from mfnb.core.springs import Springs
from mfnb.crystals.crystal import Crystal
from mfnb.evaluators.relaxation import elements_of, motions_of, moved
from tests.evaluators.toy_potential import Toy
from tests.samples import disguised, packed

UREA = crystal(
    "CONHH",
    [(0, 0.5, 0.326), (0, 0.5, 0.595), (0.146, 0.646, 0.177), (0.258, 0.758, 0.283), (0.144, 0.644, -0.038)],
    spacegroup=113,
    cellpar=[5.565, 5.565, 4.684, 90, 90, 90],
)
STRUCTURES = {
    "special positions": Crystal.from_atoms(UREA).to_atoms(),
    "straight and bent": packed("CH3CN", "CH3OH", length=5.5),
    "hexagonal metal": bulk("Mg"),
    "lone molecule": molecule("CH3COOH"),
}


def differences(function, point, step=1e-6):
    return np.array(
        [function(point + step * axis) - function(point - step * axis) for axis in np.eye(len(point))]
    ).T / (2 * step)


def test_angles_and_torsions_are_those_of_ase():
    for seed in range(10):
        chain = Atoms("C4", np.random.default_rng(seed).normal(size=(4, 3)))
        links = np.diff(chain.positions, axis=0)
        assert np.degrees(internal.torsions(links[None]).values) % 360 == pytest.approx(chain.get_dihedral(0, 1, 2, 3))
        assert np.degrees(internal.angles(np.array([[-links[0], links[1]]])).values) == pytest.approx(
            chain.get_angle(0, 1, 2)
        )


@pytest.mark.parametrize("atoms", STRUCTURES.values(), ids=STRUCTURES)
def test_slopes_and_gradients_are_derivatives(atoms):
    motions = motions_of(atoms)
    centre, point = 0.01 * np.random.default_rng(0).normal(size=(2, motions.count))
    springs = Springs(motions, centre, elements_of(atoms.numbers))
    measures = springs.measure(point)
    slopes = differences(lambda at: springs.difference(springs.measure(at).values, measures.values), point)
    assert np.abs(measures.slopes.toarray() - slopes).max() < 1e-5

    calculator = Toy()
    there = moved(atoms, motions, point)
    stress = voigt_6_to_full_3x3_stress(calculator.get_stress(there))
    gradient = motions.gradient(point, calculator.get_forces(there), stress)
    expected = differences(lambda at: calculator.get_potential_energy(moved(atoms, motions, at)), point)
    assert gradient == pytest.approx(expected, abs=1e-5)


def test_the_springs_of_one_site_count_for_all_its_images():
    atoms = STRUCTURES["special positions"]
    symmetric = motions_of(atoms)
    free = Motions.of_crystal(symmetric.cell, symmetric.positions, np.eye(3, dtype=int)[None], np.zeros((1, 3)))
    step = np.random.default_rng(0).normal(size=symmetric.count)
    strain = symmetric.deformation(step) - np.eye(3)
    same_step = np.concatenate(
        [free.shifts.T @ symmetric.displacements(step).ravel(), np.tensordot(free.strains, strain)]
    )

    def energy(motions, step):
        springs = Springs(motions, 0 * step, elements_of(atoms.numbers))
        return step @ springs.hessian(springs.measure(0 * step)) @ step

    assert energy(symmetric, step) == pytest.approx(energy(free, same_step))


def test_motions_are_all_and_only_those_that_keep_the_group():
    rough = UREA.copy()
    rough.rattle(5e-4)
    rough.rotate(37, (1, 2, 3), rotate_cell=True)
    motions = motions_of(rough)
    assert motions.count == 1 + 1 + 3 * 2 + 2  # C and O on an axis, three sites on mirrors, a and c
    assert np.abs(motions.positions - rough.positions).max() < 3e-3
    far = moved(rough, motions, 0.03 * np.random.default_rng(0).normal(size=motions.count))
    assert Crystal.from_atoms(far).space_group == 113
    assert motions_of(disguised(packed("H2O"))).count == 9 + 6  # a supercell moves as its primitive cell does

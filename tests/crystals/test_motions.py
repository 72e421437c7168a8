import numpy as np
import pytest
from ase.calculators.lj import LennardJones

from mfnb.crystals.crystal import Crystal
from mfnb.crystals.motions import Kind, energy_slopes, motions, moved
from tests.samples import disguised, packed

STEP = 1e-4


def with_potential(crystal):
    atoms = crystal.to_atoms()
    atoms.calc = LennardJones(sigma=1.0, epsilon=1.0, rc=5.0, smooth=True)
    return atoms


def counts(atoms):
    return np.bincount(motions(Crystal.from_atoms(atoms)).kinds, minlength=len(Kind)).tolist()


@pytest.mark.parametrize("name", ["cocrystal", "symmetric", "other cell"])
def test_slopes_are_those_of_the_energy_and_no_bond_stretches(oxalic, name):
    atoms = packed("CH3CH2OH", "H2O", length=5.5) if name == "cocrystal" else oxalic["ox-014"]
    crystal = Crystal.from_atoms(disguised(atoms) if name == "other cell" else atoms)
    along = motions(crystal)
    atoms = with_potential(crystal)
    slopes = energy_slopes(crystal, along, atoms.get_forces(), atoms.get_stress())
    for slope, strain, displacements in zip(slopes, along.strains, along.displacements, strict=True):
        ends = [moved(crystal, step * strain, step * displacements) for step in (STEP, -STEP)]
        energies = [with_potential(end).get_potential_energy() / len(end) for end in ends]
        assert slope == pytest.approx((energies[0] - energies[1]) / (2 * STEP), abs=1e-4)
        lengths = [np.linalg.norm(end.bonding.vectors, axis=1) for end in ends]
        assert np.abs(lengths[0] - lengths[1]).max() < 0.02 * STEP


@pytest.mark.parametrize(
    ("names", "shifts", "turns", "twists"),
    [
        (["H2O"], 0, 3, 0),
        (["C6H6"], 0, 3, 0),
        (["CH3CH2OH"], 0, 3, 2),
        (["CH3CHO"], 0, 3, 1),
        (["cyclobutane"], 0, 3, 1),
        (["CH3OH", "H2O"], 3, 6, 1),
    ],
)
def test_a_molecule_has_its_rigid_motions_and_torsions(names, shifts, turns, twists):
    assert counts(packed(*names, length=7.5)) == [shifts, turns, 6, twists]


def test_symmetry_leaves_only_the_motions_that_keep_it(oxalic):
    assert counts(oxalic["ox-014"]) == [0, 3, 3, 1]  # Pbca, with the molecule on a centre of inversion


def test_strains_need_forces_too_and_forces_need_no_stress(oxalic):
    crystal = oxalic.crystal("ox-014")
    along = motions(crystal)
    by_forces = energy_slopes(crystal, along, np.ones((len(crystal), 3)), None)
    assert np.isnan(by_forces).tolist() == (along.kinds == Kind.STRAIN).tolist()
    assert np.isnan(energy_slopes(crystal, along, None, np.ones(6))).all()

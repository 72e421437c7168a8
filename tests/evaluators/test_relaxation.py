"""Relaxations and vibrations, against ASE's optimiser and phonopy's own recipe."""

from types import SimpleNamespace

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.constraints import FixSymmetry
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from ase.spacegroup import crystal
from ase.spacegroup.symmetrize import check_symmetry, is_subgroup
from phonopy import Phonopy
from phonopy.structure.atoms import PhonopyAtoms

import mfnb
from mfnb.crystals.crystal import Crystal
from mfnb.evaluators.vibrations import _imaginary_modes
from tests.evaluators.toy_potential import Toy
from tests.samples import disguised

EV = 96.485332


def hydrogen_chloride(a=5.3):
    atoms = crystal("ClH", [(0.25, 0.05, 0.2), (0.42, 0.19, 0.29)], spacegroup=14, cellpar=[a, 5.4, 5.6, 90, 98, 90])
    return Crystal.from_atoms(atoms).to_atoms()


@pytest.fixture(scope="module")
def minimum():
    return mfnb.Relaxation(Toy)(hydrogen_chloride())


def test_the_end_is_a_minimum_in_the_same_group_with_its_own_forces(minimum):
    atoms = minimum.geometry.copy()
    atoms.calc = Toy()
    assert is_subgroup(check_symmetry(atoms, 1e-8), check_symmetry(hydrogen_chloride(), 1e-8))
    assert abs(atoms.get_volume() / hydrogen_chloride().get_volume() - 1) > 0.02
    assert minimum.value == pytest.approx(atoms.get_potential_energy())
    assert minimum.forces == pytest.approx(atoms.get_forces())
    assert minimum.stress == pytest.approx(atoms.get_stress())
    atoms.set_constraint(FixSymmetry(atoms))
    assert BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-4, steps=500)
    assert (minimum.value - atoms.get_potential_energy()) * EV / 4 == pytest.approx(0, abs=0.02)


def test_it_needs_fewer_calls_than_bfgs(minimum):
    calculator = Toy()
    mfnb.Relaxation(calculator)(hydrogen_chloride())
    atoms = hydrogen_chloride()
    atoms.calc = Toy()
    atoms.set_constraint(FixSymmetry(atoms))
    BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-4, steps=calculator.calls)
    assert (atoms.get_potential_energy() - minimum.value) * EV / 4 > 0.02


def test_another_cell_a_supercell_and_a_rough_energy_give_the_same_minimum(minimum):
    per_atom = pytest.approx(minimum.value / 8, abs=0.02 / EV)
    assert mfnb.Relaxation(Toy, min_width=6)(hydrogen_chloride()).value / 8 == per_atom
    assert mfnb.Relaxation(Toy)(disguised(hydrogen_chloride())).value / 16 == per_atom
    assert mfnb.Relaxation(Toy(roughness=0.003 * 4 / EV))(hydrogen_chloride()).value / 8 == per_atom


def test_a_metal_relaxes_too_and_a_minimum_stays_where_it_is():
    result = mfnb.Relaxation(EMT)(bulk("Cu", a=3.8))
    lengths = np.linspace(3.55, 3.65, 101)
    best = lengths[np.argmin([EMT().get_potential_energy(bulk("Cu", a=a)) for a in lengths])]
    assert result.geometry.cell.lengths()[0] * np.sqrt(2) == pytest.approx(best, abs=2e-3)
    assert mfnb.Relaxation(EMT)(result.geometry).value == pytest.approx(result.value, abs=1e-5)


def test_a_run_that_does_not_settle_fails_with_the_reason(minimum):
    class Inconsistent(Toy):
        def calculate(self, *arguments):
            super().calculate(*arguments)
            self.results["stress"][:3] += 0.003  # as from too small a basis

    class Inflating(Toy):
        def calculate(self, atoms, *arguments):
            super().calculate(atoms, *arguments)
            self.results["energy"] -= 0.05 * atoms.get_volume()
            self.results["stress"][:3] -= 0.05

    class WithoutStress(Toy):
        implemented_properties = ("energy", "forces")

    with pytest.raises(mfnb.InputError, match="did not settle in 3 calls"):
        mfnb.Relaxation(Toy, most_calls=3)(hydrogen_chloride())
    with pytest.raises(mfnb.InputError, match="no step lowers the energy"):
        mfnb.Relaxation(Inconsistent)(minimum.geometry)
    with pytest.raises(mfnb.InputError, match="of its volume"):
        mfnb.Relaxation(Inflating)(hydrogen_chloride())
    with pytest.raises(TypeError, match="gives no stress"):
        mfnb.Relaxation(WithoutStress)(hydrogen_chloride())


def test_the_free_energy_is_phonopys_own_in_any_cell():
    copper = mfnb.Relaxation(EMT)(bulk("Cu", a=3.6)).geometry
    phonons = Phonopy(PhonopyAtoms(["Cu"], cell=copper.cell, positions=copper.positions), [4, 4, 4], "P")
    phonons.generate_displacements(distance=0.01)
    shaken = [
        Atoms(one.numbers, one.positions, cell=one.cell, pbc=True) for one in phonons.supercells_with_displacements
    ]
    phonons.forces = [EMT().get_forces(one) for one in shaken]
    phonons.produce_force_constants()
    phonons.symmetrize_force_constants()
    phonons.run_mesh(50.0)
    phonons.run_thermal_properties(temperatures=[0, 300, 450], cutoff_frequency=0.01)
    expected = phonons.thermal_properties.free_energy / EV

    result = mfnb.Vibrations(EMT, width=8, temperatures=[450, 0], relax_first=False)(copper)
    assert result.curve.temperatures == (0, 300, 450)
    assert result.curve.values == pytest.approx(expected, abs=1e-7)
    assert result.value == result.curve.values[1]
    assert (result.total, result.geometry, result.problem) == (False, None, "")
    squeezed_cube = bulk("Cu", a=3.5, cubic=True)
    assert mfnb.Vibrations(EMT, width=7)(squeezed_cube).value / 4 == pytest.approx(expected[1], abs=3e-4)


def test_an_imaginary_mode_holds_the_value_back():
    crystals = {"fcc": bulk("Cu", a=3.6), "simple cubic": bulk("Cu", "sc", a=2.4)}
    term = mfnb.Property("vibrations", unit="kJ/mol/atom", levels={"emt": 1}, kind="energy term", descriptor=[])
    study = mfnb.Study.create(None, mfnb.Landscape.from_atoms(crystals), [term])
    evaluator = mfnb.Vibrations(EMT, width=6, mesh=20)
    done = mfnb.run(study, study.batch("vibrations", "emt", crystals), evaluator, workers=1).set_index("id")
    assert done["status"].to_dict() == {"fcc": "done", "simple cubic": "flagged"}
    assert "imaginary modes" in done["reason"]["simple cubic"]
    assert "not at a minimum" in done["reason"]["simple cubic"]
    assert done["value"]["fcc"] == pytest.approx(evaluator(crystals["fcc"]).value * EV)


@pytest.mark.parametrize("options", [{"width": 0}, {"temperatures": [-1]}, {"temperatures": "warm"}, {"mesh": None}])
def test_senseless_settings_are_refused(options):
    with pytest.raises(mfnb.InputError, match="Give"):
        mfnb.Vibrations(EMT, **options)


@pytest.mark.parametrize(
    ("near_centre", "exact", "said"),
    [
        ([-0.2, 0.3, 0.5, 2], [1, 2], ""),
        ([-0.5, 0.3, 0.5, 2], [1, 2], "17i cm⁻¹, and its free energy lacks 2 of the 12 modes on the mesh. None"),
        ([-0.2, -0.1, -0.1, -0.1], [1, 2], "lacks 8 of the 12"),
        ([0.2, 0.3, 0.5, 2], [-0.1, 2], "not at a minimum"),
    ],
)
def test_only_a_ripple_of_the_interpolation_passes(near_centre, exact, said):
    frequencies = np.array([[-1e-3, 0, 1e-3, 2], near_centre])
    mesh = SimpleNamespace(
        qpoints=np.array([[0, 0, 0], [0.1, 0, 0]]), weights=np.array([1, 2]), frequencies=frequencies
    )
    sentence = _imaginary_modes(mesh, np.array(exact))
    assert said in sentence
    assert bool(sentence) == bool(said)

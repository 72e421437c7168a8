"""Levels, kinds of quantity, totals and references."""

import copy
import pickle
from dataclasses import replace

import pytest

import mfnb
from mfnb import InputError, Level, Property, Study
from tests.samples import packed, pool, pool_study, water_landscape

EV = 96.48533212331


def test_a_level_is_still_its_cost_and_keeps_the_rest_through_any_copy(here):
    energy = Property("energy", levels={"ff": 0, "pbe": Level(20, relaxes=True, method_error=1.5)})
    assert energy.levels == {"ff": 0, "pbe": 20}
    assert f"{energy.levels['pbe']}" == "20.0"
    Study.create("a.mfnb", pool(), [energy])
    copies = [
        Study.open("a.mfnb").properties["energy"],
        pickle.loads(pickle.dumps(energy)),
        copy.deepcopy(energy),
        replace(energy, levels={**energy.levels}),
        eval(repr(energy), {"Property": Property, "Level": Level}),
    ]
    for other in copies:
        assert other == energy
        assert (other.levels["pbe"].relaxes, other.levels["pbe"].method_error) == (True, 1.5)
    assert energy != Property("energy", levels={"ff": 0, "pbe": 20})


@pytest.mark.parametrize("options", [{"cost": -1}, {"cost": 1, "relaxes": "yes"}, {"cost": 1, "method_error": -2}])
def test_bad_levels_are_refused(options):
    with pytest.raises(InputError):
        Level(**options)


@pytest.mark.parametrize(
    ("name", "unit", "goal", "kind"),
    [
        ("energy", "kJ/mol", "min", "lattice energy"),
        ("energy", "eV", "min", "lattice energy"),
        ("dft", "eV/atom", "min", "lattice energy"),
        ("band gap", "meV", "min", "number"),
        ("reorganisation energy", "meV", "min", "number"),
        ("heat of adsorption", "kJ/mol", "max", "number"),
        ("area", "m²/g", "max", "amount"),
        ("volume", "Å³", "min", "number"),
    ],
)
def test_the_kind_of_a_quantity(name, unit, goal, kind):
    assert Property(name, levels={"a": 1}, unit=unit, goal=goal).kind == kind
    assert Property(name, levels={"a": 1}, unit=unit, goal=goal, kind="amount").kind == "amount"


def test_a_band_gap_converts_and_has_no_reference():
    study = Study.create(None, water_landscape(), [Property("gap", unit="meV", levels={"gw": 1})])
    study.record("gap", "gw", {"w0": 8.1, "w1": 7.9}, unit="eV")
    assert study.values("gap", "gw")["value"].tolist() == pytest.approx([8100, 7900])
    assert study.predict("gap").label == "gw gap (meV)"
    with pytest.raises(InputError, match="no gas-phase reference"):
        study.set_reference("gap", "gw", -14.0, "eV")


def water_study(unit="kJ/mol"):
    return Study.create(None, water_landscape(), [Property("energy", unit=unit, levels={"pbe": 1})])


def test_totals_per_molecule_are_known_by_their_size():
    study = water_study()
    study.record("energy", "pbe", {"w0": -14.5}, unit="eV/molecule")
    with pytest.raises(InputError, match="would mix"):
        study.record("energy", "pbe", {"w1": -45.0})
    study.set_reference("energy", "pbe", -14.0, "eV")
    study.record("energy", "pbe", {"w1": -45.0})
    assert study.values("energy", "pbe")["value"].tolist() == pytest.approx([-0.5 * EV, -45])


def test_lattice_energies_per_cell_are_no_totals():
    study = water_study()
    study.record("energy", "pbe", {"w0": -100.0, "w1": -90.0}, unit="kJ/mol/cell")
    assert study.values("energy", "pbe")["value"].tolist() == [-50, -45]


def test_a_property_per_atom_takes_a_reference_per_molecule():
    study = water_study("eV/atom")
    study.record("energy", "pbe", {"w0": -29.2}, unit="eV/cell")
    study.set_reference("energy", "pbe", -14.0, "eV")
    assert study.values("energy", "pbe")["value"].tolist() == pytest.approx([-0.2])


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None, "x"])
def test_a_reference_must_be_a_number(value):
    with pytest.raises(InputError, match="not a finite number"):
        water_study().set_reference("energy", "pbe", value)


def test_each_hydrate_gets_the_references_of_its_own_species():
    structures = {"mono": packed("NH3", "H2O"), "di": packed("NH3", "H2O", "H2O"), "ice": packed("H2O", "H2O")}
    study = Study.create(None, mfnb.Landscape.from_atoms(structures), [Property("energy", unit="eV", levels={"a": 1})])
    assert study.landscape.compositions.names == ["H3N + H2O", "H3N + 2 H2O", "H2O"]
    study.record("energy", "a", {"mono": -34.7, "di": -49.2, "ice": -29.0}, unit="eV/cell")
    with pytest.raises(InputError, match="each species has its own"):
        study.set_reference("energy", "a", -34.0)
    study.set_reference("energy", "a", -14.0, species="H2O")
    assert study.species_without_reference("energy", "a") == ["H3N"]
    assert study.is_relative("energy", "a")
    study.set_reference("energy", "a", -20.0, species="H3N")
    assert study.values("energy", "a")["value"].tolist() == pytest.approx([-0.7, -1.2, -0.5])


def test_isomers_are_two_species():
    landscape = mfnb.Landscape.from_atoms({"both": packed("CH3CH2OH", "CH3OCH3", length=6.5)})
    assert [species.name for species in landscape.compositions.species] == ["C2H6O", "C2H6O (2)"]
    assert landscape.table["z"].tolist() == [1]


def test_a_cheap_middle_level_can_be_planned_after_the_dear_one():
    study = pool_study({"ff": 0, "pbe0": 100})
    study.record("energy", "pbe0", pool().table["pbe0"][:10])
    study.set_property(replace(study.properties["energy"], levels={"ff": 0, "pbe": 1, "pbe0": 100}))
    assert study.design("energy", budget=90)["level"].value_counts().to_dict() == {"pbe": 90}

"""A potential on every packing, and the gas-phase references that come with it."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest
from ase import Atoms
from ase.build import molecule
from ase.optimize import BFGS

import mfnb
from mfnb.cli import main
from mfnb.core.progress import listening
from mfnb.errors import Cancelled
from mfnb.evaluators.xtb import gfn1_xtb
from tests.evaluators.test_relaxation import EV, hydrogen_chloride
from tests.evaluators.toy_potential import Toy
from tests.programs import needs_package
from tests.samples import disguised, packed

TOY = mfnb.CalculatorEnergy(Toy, name="toy")
run_all = partial(mfnb.run_all, workers=1)


def study_of(crystals, levels=None, path=None):
    table = pd.DataFrame({"ff": range(-10, -10 - len(crystals), -1)}, list(crystals), dtype=float)
    energy = mfnb.Property("energy", unit="kJ/mol", levels=levels or {"ff": 0, "pbe": 1})
    study = mfnb.Study.create(path, mfnb.Landscape.from_atoms(crystals, table), [energy])
    study.record("energy", "ff", table["ff"])
    return study


def rigid(count):
    return {f"c{seed}": packed("HCl", "HCl", length=3.9, seed=seed) for seed in range(count)}


def relaxed_energy(atoms, calculator):
    atoms.calc = calculator
    BFGS(atoms, logfile=None).run(fmax=1e-3)
    return atoms.get_potential_energy()


def test_it_adds_its_level_by_cost_and_computes_each_packing_once():
    crystals = rigid(3)
    study = study_of(crystals | {"twin": disguised(crystals["c0"])})
    study.join(["c0", "twin"])
    result = run_all(study, "energy", TOY)
    levels = study.get_property("energy").levels
    assert list(levels) == ["ff", "toy", "pbe"]
    assert 0 < levels["toy"] < 0.1
    assert levels["toy"].relaxes is False
    assert result.jobs["id"].tolist() == ["twin", "c2", "c1"]
    assert "3 of the 3 packings" in str(result)
    lone = Toy().get_potential_energy(molecule("HCl"))  # the search held it rigid, so it is not relaxed
    expected = (Toy().get_potential_energy(crystals["c1"]) / 2 - lone) * EV
    assert study.values("energy", "toy")["value"]["c1"] == pytest.approx(expected)
    changes = len(study.changes())
    assert run_all(study, "energy", TOY).jobs.empty
    assert len(study.changes()) == changes


def test_it_resumes_and_respects_what_the_user_decided():
    study = study_of(rigid(5), {"ff": 0, "toy": 0.01})
    study.set_reference("energy", "toy", -300.0)

    def interrupt(label, done, _total):
        if label == "Computing" and done:
            raise Cancelled

    with listening(interrupt), pytest.raises(Cancelled):
        run_all(study, "energy", TOY)
    first = set(study.values("energy", "toy").index)
    study.withdraw("energy", "toy", ["c4"])
    study.drop(study.batch("energy", "toy", ["c0"]))
    result = run_all(study, "energy", TOY)
    assert set(result.jobs["id"]) == {"c1", "c2", "c3"} - first
    assert "1 with a dropped job" in result.ending
    assert "1 whose value was withdrawn" in result.ending
    assert study.references("energy", "toy") == {"ClH": -300.0}


def test_the_command_relaxes_crystals_and_molecule(here, capsys):
    study_of({"one": hydrogen_chloride()}, path="a.mfnb").close()
    arguments = "run-all a.mfnb --with tests.evaluators.toy_potential:Toy --level toy --relax --cost 0.01 --workers 1"
    with pytest.raises(SystemExit, match="0"):
        main(arguments.split())
    assert "1 of the 1 packings" in capsys.readouterr().out
    study = mfnb.Study.open("a.mfnb")
    assert study.structure("one").info["geometry"] == "toy"
    expected = Toy().get_potential_energy(study.structure("one")) / 4 - relaxed_energy(molecule("HCl"), Toy())
    assert study.values("energy", "toy")["value"]["one"] == pytest.approx(expected * EV, abs=0.01)


def test_run_gets_the_reference_of_a_flexible_molecule_by_relaxing_it():
    stretched = {f"c{step}": packed(Atoms("ClH", [(0, 0, 0), (0, 0, 1.2 + 0.1 * step)])) for step in range(3)}
    study = study_of(stretched)
    mfnb.run(study, study.batch("energy", "pbe", ["c0"]), Toy(), workers=1)
    expected = relaxed_energy(molecule("HCl"), Toy()) * EV
    assert study.references("energy", "pbe") == {"ClH": pytest.approx(expected, abs=0.01)}


def test_what_would_mix_methods_or_geometries_is_refused_and_changes_nothing():
    study = study_of(rigid(2))
    study.record("energy", "pbe", {"c0": -12.0})
    changes = len(study.changes())
    with pytest.raises(mfnb.InputError, match="'pbe' has been computed on geometries"):
        run_all(study, "energy", TOY, relaxes=True, cost=0.01)
    with pytest.raises(mfnb.InputError, match="that toy did not compute"):
        run_all(study, "energy", TOY, "pbe")
    with pytest.raises(mfnb.InputError, match="Name the level"):
        run_all(study, "energy", Toy)
    with pytest.raises(mfnb.InputError, match=r"no level was added.*ZeroDivisionError"):
        run_all(study, "energy", lambda: 1 / 0, "broken")
    assert len(study.changes()) == changes


def salt():
    ammonium = Atoms("NH4", [(0, 0, 0), (0.6, 0.6, 0.6), (0.6, -0.6, -0.6), (-0.6, 0.6, -0.6), (-0.6, -0.6, 0.6)])
    return ammonium + Atoms("Cl", [(1.95, 1.95, 1.95)])


def salt_study():
    atoms = salt()
    atoms.set_cell([3.9] * 3)
    atoms.pbc = True
    return study_of({"salt": atoms})


def test_a_calculator_that_ignores_charges_gives_ions_no_reference():
    study = salt_study()
    result = run_all(study, "energy", TOY, cost=0.01)
    assert "It has the charge +1" in result.ending
    assert study.references("energy", "toy") == {}
    assert study.is_relative("energy", "toy")


@needs_package("tblite")
def test_xtb_gives_ions_their_charges():
    from tblite.ase import TBLite

    references = mfnb.compute_references(salt_study(), "energy", "pbe", "xtb-relax")
    cation = relaxed_energy(salt()[:5], TBLite(method="GFN1-xTB", charge=1, verbosity=0))
    anion = TBLite(method="GFN1-xTB", charge=-1, verbosity=0).get_potential_energy(Atoms("Cl"))
    assert references == pytest.approx({"H4N": cation * EV, "Cl": anion * EV}, abs=0.02)


@needs_package("tblite")
def test_a_hydrate_series_gets_lattice_energies_from_its_own_references():
    series = {waters: packed("NH3", *["H2O"] * waters, length=3.6, seed=waters) for waters in range(3)}
    study = study_of({f"{waters} H2O": atoms for waters, atoms in series.items()})
    run_all(study, "energy", mfnb.CalculatorEnergy(gfn1_xtb, min_width=6), "xtb", cost=0.01)
    ammonia, water = (gfn1_xtb().get_potential_energy(molecule(name)) for name in ("NH3", "H2O"))
    values = study.values("energy", "xtb")["value"]
    for waters, atoms in series.items():
        repeats = (2, 2, 1 if waters else 2)
        crystal = gfn1_xtb().get_potential_energy(atoms.repeat(repeats)) / (2 * 2 * repeats[2])
        assert values[f"{waters} H2O"] == pytest.approx((crystal - ammonia - waters * water) * EV, abs=0.01)
    assert values.between(-100, 30).all()


def test_a_search_on_an_executor_gets_its_reference_and_a_second_one_keeps_it():
    study = study_of(rigid(3))
    with ThreadPoolExecutor(1) as executor:
        mfnb.search(study, Toy, budget=1, executor=executor, workers=1)
        assert study.references("energy", "pbe") == {
            "ClH": pytest.approx(Toy().get_potential_energy(molecule("HCl")) * EV)
        }
        study.set_reference("energy", "pbe", -300.0)
        mfnb.search(study, Toy, budget=1, executor=executor, workers=1)
    assert study.references("energy", "pbe") == {"ClH": -300.0}

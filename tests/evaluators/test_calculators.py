"""Single points with ASE calculators: a toy one, xTB and SevenNet."""

import os
import pickle
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.calculators.lj import LennardJones

import mfnb
from mfnb.evaluators import calculators
from mfnb.evaluators.functions import as_evaluator
from tests.programs import needs_package
from tests.samples import disguised, packed, water_landscape

toy = partial(LennardJones, sigma=0.8, rc=5, smooth=True)


def water_study(count=3):
    levels = {"ff": 0, "top": 1}
    return mfnb.Study.create(None, water_landscape(count), [mfnb.Property("energy", unit="kJ/mol", levels=levels)])


def test_a_supercell_gives_the_forces_and_stress_of_the_given_cell():
    atoms = disguised(packed("H2O", "NH3"))
    result = mfnb.CalculatorEnergy(toy, min_width=8)(atoms)
    atoms.calc = toy()
    assert result.value == pytest.approx(atoms.get_potential_energy())
    assert result.forces == pytest.approx(atoms.get_forces())
    assert result.stress == pytest.approx(atoms.get_stress())
    assert result.geometry.positions == pytest.approx(atoms.positions)


def test_a_worker_builds_its_calculator_once(here):
    def build():
        with (here / "builds").open("a") as log:
            print(os.getpid(), file=log)
        return toy()

    study = water_study()
    study.set_reference("energy", "top", 0.0)
    done = mfnb.run(study, study.batch("energy", "top", study.landscape.ids), build, workers=1)
    assert done["status"].tolist() == ["done"] * 3
    assert len((here / "builds").read_text().split()) == 1


def test_a_built_calculator_is_not_sent_to_the_workers():
    evaluator = mfnb.CalculatorEnergy(toy)
    before = pickle.dumps(evaluator)
    evaluator(packed("H2O"))
    assert pickle.dumps(evaluator) == before


@pytest.mark.parametrize(("has_gpu", "expected"), [(True, "cuda"), (False, "cpu")])
def test_a_factory_gets_the_gpu_unless_its_device_is_chosen(monkeypatch, has_gpu, expected):
    monkeypatch.setattr(calculators, "find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: has_gpu)))
    devices = []

    def build(model="small", device="cpu"):
        devices.append(device)
        return toy()

    for factory in (build, partial(build, device="cuda:1")):
        as_evaluator(factory, None)(packed("H2O"))
    assert devices == [expected, "cuda:1"]


def test_functions_of_a_structure_are_not_taken_for_factories():
    functions = [len, lambda atoms: 0, lambda atoms=None: 0, lambda *given: 0, lambda atoms, device="cpu": 0]
    assert [as_evaluator(function, None) for function in functions] == functions
    for factory in (LennardJones, toy, lambda: toy(), lambda device: toy()):
        assert as_evaluator(factory, None).calculator is factory


class Program(Calculator):
    """It could give forces, but its input does not ask for them."""

    implemented_properties = ("energy", "forces", "stress")
    command = "program"

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms, properties, system_changes)
        with Path(self.directory, "runs").open("a") as log:
            log.write("x")
        self.results = {"energy": -1.0}


def test_a_program_runs_once_for_each_job_in_a_folder_of_its_own(here):
    evaluator = mfnb.CalculatorEnergy(partial(Program, directory="work"))
    for seed, job in enumerate(("first", "second")):
        atoms = packed("H2O", seed=seed)
        atoms.info["job"] = job
        result = evaluator(atoms)
        assert (result.value, result.forces, result.stress) == (-1, None, None)
        assert Path("work", job, "runs").read_text() == "x"


def test_what_is_no_calculator_is_refused():
    with pytest.raises(mfnb.InputError, match="no ASE calculator"):
        mfnb.CalculatorEnergy(3)
    with pytest.raises(mfnb.InputError, match="min_width"):
        mfnb.CalculatorEnergy(toy, min_width=-1)


@needs_package("tblite")
def test_xtb_gives_the_derivatives_of_its_energy():
    atoms = packed("H2O", length=3.4)
    evaluator = as_evaluator("xtb", None)
    small = mfnb.CalculatorEnergy(evaluator.calculator, min_width=6)

    class Wrapped(Calculator):
        implemented_properties = ("energy", "free_energy")

        def calculate(self, atoms, properties, system_changes):
            super().calculate(atoms, properties, system_changes)
            self.results = dict.fromkeys(self.implemented_properties, small(atoms).value)

    result = small(atoms)
    atoms.calc = Wrapped()
    assert result.forces[:1] == pytest.approx(calculate_numerical_forces(atoms, 1e-3, iatoms=[0]), abs=2e-3)
    assert result.stress == pytest.approx(calculate_numerical_stress(atoms, 1e-3), abs=2e-4)


@needs_package("tblite")
def test_xtb_by_name_records_the_energy_of_a_supercell():
    from tblite.ase import TBLite

    atoms = packed("H2O", length=5.1)
    landscape = mfnb.Landscape.from_atoms({"ice": atoms})
    study = mfnb.Study.create(None, landscape, [mfnb.Property("energy", unit="kJ/mol", levels={"xtb": 1})])
    study.set_reference("energy", "xtb", 0.0)
    mfnb.run(study, study.batch("energy", "xtb", ["ice"]), "xtb", workers=1)
    expected = TBLite(method="GFN1-xTB", verbosity=0).get_potential_energy(atoms.repeat(2)) / 8 * 96.485332
    assert study.values("energy", "xtb").loc["ice", "value"] == pytest.approx(expected, abs=0.01)
    assert study.values("energy", "xtb").loc["ice", "source"] == "xtb"


@needs_package("sevenn")
def test_sevennet_is_the_makers_network_plus_dispersion(oxalic):
    from dftd3.ase import DFTD3
    from sevenn.calculator import SevenNetCalculator

    atoms = oxalic[min(oxalic.ids, key=lambda id: len(oxalic.crystal(id)))]
    result = as_evaluator("sevennet", None)(atoms)
    parts = [SevenNetCalculator("7net-0", device="cpu"), DFTD3(method="PBE", damping="d3bj")]
    assert result.value == pytest.approx(sum(part.get_potential_energy(atoms) for part in parts), abs=1e-4)
    assert result.forces == pytest.approx(sum(part.get_forces(atoms) for part in parts), abs=1e-4)
    assert result.stress == pytest.approx(sum(part.get_stress(atoms) for part in parts), abs=1e-6)


@needs_package("sevenn")
def test_latent_features_belong_to_the_crystal_and_not_to_its_cell():
    atoms = packed("H2O", "HCl")
    features = mfnb.sevennet_features(atoms)
    assert features == pytest.approx(mfnb.sevennet_features(disguised(atoms)), abs=1e-4)
    assert features.reshape(5, 128).any(axis=1).tolist() == [True, False, False, True, True]
    assert np.abs(features - mfnb.sevennet_features(packed("H2O", "HCl", seed=1))).max() > 1e-3
    with pytest.raises(ValueError, match="atomic number"):
        mfnb.sevennet_features(Atoms("Fm", cell=[4, 4, 4], pbc=True))

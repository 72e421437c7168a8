"""Writing batches: the script, the geometry that jobs start from, and the gas-phase jobs."""

import json
import os
import shutil
import subprocess

import pandas as pd
import pytest

import mfnb
from tests.crystals.ions import salt
from tests.evaluators.fake_code import (
    HARTREE,
    finish,
    finish_jobs,
    geometry_of,
    job_folders,
    relaxing_study,
    write_level,
    written_batch,
)
from tests.samples import NASTY, water_landscape


@pytest.mark.parametrize("task", [None, "2"])
def test_the_array_script_runs_each_job_once_and_ids_stay_text(here, task):
    study = mfnb.Study.create(
        None, water_landscape(names=NASTY), [mfnb.Property("energy", unit="kJ/mol", levels={"$(id)": 1})]
    )
    batch = study.batch("energy", "$(id)", NASTY)
    folder = mfnb.write_jobs(study, batch, "my batch", "dftb", "gfn1-xtb", command="echo x >> ran", slurm="-t 1:00")
    assert "#SBATCH --array=1-7\n" in (folder / "submit.sh").read_text()
    environment = os.environ | ({"SLURM_ARRAY_TASK_ID": task, "SLURM_SUBMIT_DIR": str(folder)} if task else {})
    for _ in range(2):
        subprocess.run(["bash", folder / "submit.sh"], env=environment, check=False)
    ran = [(job / "ran").exists() and (job / "ran").read_text() for job in job_folders(folder)]
    assert ran == (["x\n"] * 7 if task is None else [False, "x\n", *[False] * 5])
    assert not list(here.rglob("pwned"))
    assert [path.name for path in here.iterdir()] == ["my batch"]


def test_a_refused_batch_leaves_no_folder_and_changes_nothing(here):
    study = written_batch("a.mfnb", "batch", count=1)
    batch = study.batch("energy", "pbe", ["w3"])
    revision = study.revision
    for folder, template, options, cause in [
        ("batch", "gfn1-xtb", {}, "already exists"),
        ("other", "no-such-template", {}, "no file or folder"),
        ("other", "gfn1-xtb-relax", {"slurm": "--time"}, "needs a value"),
        ("other", "gfn1-xtb-relax", {"charges": {"H2S": 0}}, "Choose from 'H2O'"),
        ("other", "gfn1-xtb-relax", {"charges": {"H2O": 0.5}}, "whole number"),
    ]:
        with pytest.raises(mfnb.InputError, match=cause):
            mfnb.write_jobs(study, batch, folder, "dftb", template, **options)
    assert not (here / "other").exists()
    assert study.revision == revision


def test_a_template_that_relaxes_tells_its_level_and_must_agree_with_it(here):
    study = relaxing_study()
    write_level(study, "relax", ["w0"], "first")
    assert study.get_property("energy").levels["relax"].relaxes is True
    with pytest.raises(mfnb.InputError, match="is a single point, and level 'relax' has relaxes=True"):
        mfnb.write_jobs(study, study.batch("energy", "relax", ["w1"]), "second", "dftb", "gfn1-xtb")


def test_a_single_point_waits_for_the_relaxation_and_starts_from_it(here):
    study = relaxing_study()
    both = pd.concat([study.batch("energy", level, ["w0"]) for level in ("relax", "top")])
    with pytest.raises(mfnb.InputError, match=r"no sound one of 'w0'\. Write and collect their relax jobs first"):
        mfnb.write_jobs(study, both, "both", "dftb", {"relax": "gfn1-xtb-relax", "top": "gfn1-xtb"})
    finish_jobs(write_level(study, "relax", ["w0", "w1"], "first"), shrink=0.97)
    mfnb.collect(study)
    with pytest.raises(mfnb.InputError, match="no sound one of 'w2'"):
        write_level(study, "top", ["w1", "w2"], "second")

    crystal, gas = job_folders(write_level(study, "top", ["w1"], "second"))
    assert geometry_of(crystal).get_volume() == pytest.approx(0.97**3 * study.landscape["w1"].get_volume())
    first_gas = geometry_of(job_folders(here / "first")[-1])
    assert geometry_of(gas).get_all_distances() == pytest.approx(0.97 * first_gas.get_all_distances())


def gas_jobs(crystals, folder, **options):
    """Write the first crystal's batch, and return the study and each gas-phase job's charge."""
    landscape = mfnb.Landscape.from_atoms({f"c{place}": atoms for place, atoms in enumerate(crystals)})
    study = mfnb.Study.create(None, landscape, [mfnb.Property("energy", unit="kJ/mol", levels={"pbe": 1})])
    mfnb.write_jobs(study, study.batch("energy", "pbe", ["c0"]), folder, "dftb", "gfn1-xtb", **options)
    charges = {}
    for job in json.loads((folder / "manifest.json").read_text())["jobs"][1:]:
        text = (folder / job["folder"] / "dftb_in.hsd").read_text()
        charges[job["molecule"]] = int(text.partition("Charge = ")[2].split()[0])
    return study, charges


@pytest.mark.parametrize(
    ("parts", "charges"),
    [
        (["N2H6", "SO4"], {"H6N2": 2, "O4S": -2}),
        (["N2H6", "Cl", "Cl"], {"H6N2": 2, "Cl": -1}),
        (["NH4", "BF4"], {"H4N": 1, "BF4": -1}),
        (["CH3CH2OH", "CH3OCH3"], {"C2H6O": 0, "C2H6O (2)": 0}),
    ],
)
def test_each_species_gets_a_job_with_its_charge(here, parts, charges):
    study, found = gas_jobs([salt(*parts)], here / "batch")
    assert found == charges
    for place, job in enumerate(job_folders(here / "batch")):
        finish(job, energy=-1.0 * place or -10.0)
    assert set(mfnb.collect(study)["status"]) == {"converged"}
    references = {name: -HARTREE * place for place, name in enumerate(charges, start=1)}
    assert study.references("energy", "pbe") == pytest.approx(references)


def test_species_outside_the_batch_get_jobs_too(here):
    _, charges = gas_jobs([salt("NH3"), salt("NH3", "H2O"), salt("NH4", "Cl")], here / "batch")
    assert charges == {"H3N": 0, "H2O": 0, "H4N": 1, "Cl": -1}


def test_charges_that_are_not_sure_must_be_given(here):
    with pytest.raises(mfnb.InputError, match=r"not sure.*charges="):
        gas_jobs([salt("CH3", "C2H5")], here / "batch")
    assert gas_jobs([salt("CH3", "C2H5")], here / "batch", charges={"H5C2": 1})[1] == {"CH3": -1, "C2H5": 1}


def test_the_output_of_an_isomer_is_no_reference(here):
    study, _ = gas_jobs([salt("CH3CH2OH", "CH3OCH3")], here / "batch")
    _, first, second = job_folders(here / "batch")
    finish(first)
    shutil.copytree(first, second, dirs_exist_ok=True)
    assert "the isomer C2H6O," in mfnb.collect(study)["reason"][2]
    assert study.species_without_reference("energy", "pbe") == ["C2H6O (2)"]

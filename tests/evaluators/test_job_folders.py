import os
import shutil
import subprocess

import pytest

import mfnb
from tests.evaluators.fake_code import finish, finish_jobs, job_folders, written_batch
from tests.samples import NASTY, water_landscape


def lattice_energies(study):
    return study.values("energy", "pbe")["value"].round(3).to_dict()


def test_a_round_trip_gives_lattice_energies_with_their_lines_and_costs(here):
    study = written_batch("a.mfnb", "batch")
    assert study.status()["pending"].tolist() == [0, 4]
    assert set(mfnb.collect(study)["status"]) == {"missing"}
    assert study.status()["pending"].tolist() == [0, 4]
    finish_jobs(here / "batch")
    assert set(mfnb.collect(study)["status"]) == {"converged"}
    assert lattice_energies(study) == {"w0": -40, "w1": -41, "w2": -42, "w3": -43}
    first = study.values("energy", "pbe").iloc[0]
    assert "dftb.out, line 7: Extrapolated to 0K" in first["source"]
    assert first["cost"] == pytest.approx(0.001)
    before = (here / "a.mfnb").read_bytes()
    mfnb.collect(study, "batch")
    assert (here / "a.mfnb").read_bytes() == before


def test_without_the_gas_phase_job_energies_are_relative_until_it_ends(here):
    study = written_batch("a.mfnb", "batch")
    *crystals, gas = job_folders(here / "batch")
    for place, job in enumerate(crystals):
        finish(job, -40.0 - place)
    mfnb.collect(study)
    assert study.is_relative("energy", "pbe")
    assert lattice_energies(study)["w0"] == 3
    finish(gas)
    mfnb.collect(study)
    assert lattice_energies(study)["w0"] == -40


def test_each_kind_of_bad_job_is_classed_and_kept_out(here):
    study = written_batch("a.mfnb", "batch", count=6)
    finish_jobs(here / "batch")
    good, unconverged, cut, swapped, mixed, *_ = job_folders(here / "batch")
    finish(unconverged, residual="0.1E-01")
    (cut / "dftb.out").write_text((cut / "dftb.out").read_text()[:150])
    shutil.copytree(good, swapped, dirs_exist_ok=True)
    (mixed / "dftb_pin.hsd").write_text((mixed / "dftb_pin.hsd").read_text().replace("GFN1", "GFN2"))
    found = mfnb.collect(study)
    assert found["status"].tolist()[:6] == [
        "converged",
        "unconverged",
        "cut off",
        "wrong structure",
        "mixed settings",
        "converged",
    ]
    assert "that of 'w0'" in found["reason"][3]
    assert list(lattice_energies(study)) == ["w0", "w5"]
    assert study.suggest(6).empty

    study.drop(study.batch("energy", "pbe", ["w4"]))
    mfnb.write_jobs(study, study.jobs("failed"), "retry", "dftb", "gfn1-xtb")
    mfnb.collect(study, "batch")
    assert study.jobs().set_index("id")["state"].to_dict() == {
        "w1": "pending",
        "w2": "pending",
        "w3": "pending",
        "w4": "dropped",
    }
    assert len(job_folders(here / "retry")) == 3, "the reference is known by now"
    finish_jobs(here / "retry")
    mfnb.collect(study)
    assert len(lattice_energies(study)) == 5


def test_a_later_batch_with_other_settings_is_refused(here):
    study = written_batch("a.mfnb", "batch")
    finish_jobs(here / "batch")
    mfnb.collect(study)
    template = mfnb.copy_starter("dftb", "gfn1-xtb", "mine") / "dftb_in.hsd"
    template.write_text(template.read_text().replace("GFN1", "GFN2"))
    finish_jobs(mfnb.write_jobs(study, study.batch("energy", "pbe", ["w4", "w5"]), "second", "dftb", "mine"))
    assert set(mfnb.collect(study)["status"]) == {"mixed settings"}


def test_collecting_again_undoes_no_correction(here):
    study = written_batch("a.mfnb", "batch")
    finish_jobs(here / "batch")
    mfnb.collect(study)
    study.record("energy", "pbe", {"w0": -1.0})
    study.withdraw("energy", "pbe", ["w1"])
    (here / "batch").rename("moved")
    mfnb.collect(study, "moved")
    assert lattice_energies(study) == {"w0": -1, "w2": -42, "w3": -43}


def test_a_running_job_stays_pending(here):
    study = written_batch("a.mfnb", "batch")
    finish(job := job_folders(here / "batch")[0])
    (job / "dftb.out").write_text((job / "dftb.out").read_text()[:150])
    (job / ".started").touch()
    assert "still be running" in mfnb.collect(study)["reason"][0]
    assert study.jobs("failed").empty
    (job / ".finished").touch()
    mfnb.collect(study)
    assert study.jobs("failed")["id"].tolist() == ["w0"]


@pytest.mark.parametrize("task", [None, "2"])
def test_the_array_script_runs_each_job_once_and_ids_stay_text(here, task):
    study = mfnb.Study.create(
        None, water_landscape(names=NASTY), [mfnb.Property("energy", unit="kJ/mol", levels={"$(id)": 1})]
    )
    folder = mfnb.write_jobs(
        study,
        study.batch("energy", "$(id)", NASTY),
        "my batch",
        "dftb",
        "gfn1-xtb",
        command="echo x >> ran",
        slurm={"time": "1:00"},
    )
    assert "#SBATCH --array=1-7\n" in (folder / "submit.sh").read_text()
    environment = os.environ | ({"SLURM_ARRAY_TASK_ID": task, "SLURM_SUBMIT_DIR": str(folder)} if task else {})
    for _ in range(2):
        subprocess.run(["bash", folder / "submit.sh"], env=environment, check=False)
    ran = [(job / "ran").exists() and (job / "ran").read_text() for job in job_folders(folder)]
    assert ran == (["x\n"] * 7 if task is None else [False, "x\n", *[False] * 5])
    assert not list(here.rglob("pwned"))
    assert [path.name for path in here.iterdir()] == ["my batch"]


def test_a_refused_template_leaves_no_folder_and_nothing_pending(here):
    study = written_batch("a.mfnb", "batch", count=1)
    with pytest.raises(mfnb.InputError, match="already exists"):
        mfnb.write_jobs(study, study.batch("energy", "pbe", ["w3"]), "batch", "dftb", "gfn1-xtb")
    with pytest.raises(mfnb.InputError):
        mfnb.write_jobs(study, study.batch("energy", "pbe", ["w3"]), "other", "dftb", "no-such-template")
    assert not (here / "other").exists()
    assert study.jobs()["id"].tolist() == ["w0"]


@pytest.mark.skipif(not shutil.which("dftb+"), reason="needs dftb+ on PATH")
def test_a_round_trip_with_a_real_program(here, oxalic):
    study = mfnb.Study.create(None, oxalic, [mfnb.Property("energy", unit="kJ/mol", levels={"xtb": 1})])
    small = oxalic.table["n_atoms"].nsmallest(2).index
    folder = mfnb.write_jobs(study, study.batch("energy", "xtb", small), "batch", "dftb", "gfn1-xtb")
    subprocess.run(["bash", folder / "submit.sh"], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert set(mfnb.collect(study)["status"]) == {"converged"}
    assert study.values("energy", "xtb")["value"].tolist() == pytest.approx(
        oxalic.table["xtb"][small].tolist(), rel=0.05
    )

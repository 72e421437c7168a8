"""Job folders with a real DFTB+ and a real SLURM."""

import os
import subprocess

import numpy as np
import pytest

import mfnb
from mfnb.formats.codes import read_result
from tests.evaluators.fake_code import finish, job_folders, written_batch
from tests.evaluators.local_slurm import PROGRAMS, ask, running_slurm, wait_until
from tests.programs import needs

KILOJOULES = 96.48533  # per mole, in an eV


def run_batch(study, level, ids, starter, *cheaper):
    template = mfnb.copy_starter("dftb", starter, f"{level}-template") / "dftb_in.hsd"
    text = template.read_text().replace("folding(0.05)", "folding(0.12)")
    template.write_text(text.replace(*cheaper) if cheaper else text)
    folder = mfnb.write_jobs(study, study.batch("energy", level, ids), level, "dftb", template)
    subprocess.run(["bash", folder / "submit.sh"], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert set(mfnb.collect(study)["status"]) == {"converged"}
    return [read_result(job) for job in job_folders(folder)]


@needs("dftb+")
def test_force_field_then_relaxation_then_single_point(here, oxalic):
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "relaxed": 1, "final": 2})
    ids = oxalic.table["n_atoms"].nsmallest(2).index.tolist()  # one molecule in each cell
    study = mfnb.start_study("a.mfnb", oxalic.select([*ids, *oxalic.ids[:8]]), energy, {"ff": "ff"}, "kJ/mol")

    *relaxations, relaxed_gas = run_batch(study, "relaxed", ids, "gfn1-xtb-relax", "1e-4", "1e-3")
    lattice_energies = [(output.energy - relaxed_gas.energy) * KILOJOULES for output in relaxations]
    assert study.values("energy", "relaxed")["value"].tolist() == pytest.approx(lattice_energies, abs=0.01)
    assert all(-200 < value < -50 for value in lattice_energies)
    assert np.abs(relaxed_gas.forces).max() < 0.06
    for id, output in zip(ids, relaxations, strict=True):
        assert study.structure(id).info["geometry"] == "relaxed"
        assert study.structure(id).get_volume() == pytest.approx(output.atoms.get_volume())
        assert output.atoms.get_volume() != pytest.approx(oxalic[id].get_volume(), rel=0.005)

    # The same method finds the relaxed crystals and the relaxed molecule at its own minimum.
    *points, gas = run_batch(study, "final", ids, "gfn1-xtb")
    assert gas.energy == pytest.approx(relaxed_gas.energy, abs=1e-5)
    assert study.values("energy", "final")["value"].tolist() == pytest.approx(lattice_energies, abs=1)
    assert max(np.abs(output.forces).max() for output in points) < 0.2
    assert study.jobs().empty


@needs(*PROGRAMS)
def test_an_array_with_a_requeue_and_a_cancellation(here, monkeypatch):
    study = written_batch("a.mfnb", "unused", count=1)
    study.release(study.jobs())
    # Each job waits for its cue, and then plays the output that is laid ready for it.
    command = "echo x >> attempts; until [ -e cue ]; do sleep 0.1; done; cp ready/* ."
    options = ["--time 5", "-N1", "--requeue", "--comment=my own jobs", "--array=%1"]
    batch = study.batch("energy", "pbe", ["w0", "w1", "w2"])
    folder = mfnb.write_jobs(
        study, batch, "my batch", "dftb", "gfn1-xtb", command=command, slurm=options, gas_phase=False
    )
    requeued, cancelled, never_begun = job_folders(folder)
    (requeued / "ready").mkdir()
    (requeued / "ready/dftb_in.hsd").write_text((requeued / "dftb_in.hsd").read_text())
    finish(requeued / "ready")

    with running_slurm(monkeypatch):
        array = ask("sbatch", "--parsable", folder / "submit.sh")
        wait_until((requeued / "attempts").exists)
        assert "Comment=my own jobs" in ask("scontrol", "show", "job", f"{array}_1")
        ask("scontrol", "hold", f"{array}_3")
        ask("scontrol", "requeue", f"{array}_1")
        wait_until((cancelled / "attempts").exists)
        mfnb.collect(study)
        assert study.jobs("pending")["id"].tolist() == ["w0", "w1", "w2"]

        (requeued / "cue").touch()
        ask("scancel", f"{array}_2", f"{array}_3")
        wait_until(lambda: not ask("squeue", "--noheader"))
        found = mfnb.collect(study, folder)

    assert (requeued / "attempts").read_text() == "x\nx\n"
    assert (cancelled / ".cancelled").exists()
    assert not (never_begun / "attempts").exists()
    assert found["status"].tolist() == ["converged", "missing", "missing"]
    assert study.jobs().empty

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
import pytest
from ase.calculators.lj import LennardJones

import mfnb
from mfnb.core.progress import listening
from mfnb.errors import Cancelled
from tests.samples import pool, pool_study, water_landscape


def water_study(path=None, count=6):
    return mfnb.Study.create(path, water_landscape(count), [mfnb.Property("energy", unit="kJ/mol", levels={"pbe": 1})])


def everything(study):
    return study.batch("energy", "pbe", study.landscape.ids)


def troubled():
    def evaluator(atoms):
        print("noise on standard output")
        match atoms.info["id"]:
            case "w0":
                raise RuntimeError("no convergence")
            case "w1":
                os.kill(os.getpid(), signal.SIGKILL)
            case "w2":
                time.sleep(600)
            case "w3":
                return float("nan")
        return mfnb.Measurement(atoms.get_volume(), 0.5)

    return evaluator


@pytest.mark.parametrize("own_executor", [False, True])
def test_an_error_a_crash_and_a_time_out_each_fail_one_job(own_executor):
    study = water_study()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        done = mfnb.run(study, everything(study), troubled(), timeout=2, executor=executor if own_executor else None)
    reasons = study.jobs("failed").set_index("id")["reason"]
    for name, words in {"w0": "no convergence", "w1": "crashed", "w2": "time-out", "w3": "returned nan"}.items():
        assert words in reasons[name]
    values = study.values("energy", "pbe").sort_index()
    assert values[["value", "error"]].to_numpy().tolist() == [
        [study.landscape[name].get_volume(), 0.5] for name in ("w4", "w5")
    ]
    assert (values["cost"] > 0).all()
    assert len(done) == 6


def test_an_ase_calculator_gives_energies_per_formula_unit():
    study, atoms = water_study(count=2), water_landscape(2)
    study.set_reference("energy", "pbe", 0.0)
    calculator = mfnb.CalculatorEnergy(LennardJones(sigma=0.8, rc=5), min_width=6)
    done = mfnb.run(study, everything(study), {"pbe": calculator})
    expected = [LennardJones(sigma=0.8, rc=5).get_potential_energy(atoms[name]) * 96.485332 / 2 for name in atoms]
    assert study.values("energy", "pbe")["value"].sort_index().tolist() == pytest.approx(expected)
    assert done.sort_values("id")["value"].tolist() == pytest.approx(expected)


def test_cancelling_keeps_finished_values_and_leaves_nothing_pending_or_running():
    study, before = water_study(), set(psutil.Process().children())

    def cancel_after_one(_label, done, _total):
        if done:
            raise Cancelled

    with pytest.raises(Cancelled), listening(cancel_after_one):
        mfnb.run(study, everything(study), lambda atoms: atoms.info["id"] == "w0" or time.sleep(600), workers=1)
    assert list(study.values("energy", "pbe").index) == ["w0"]
    assert study.jobs().empty
    assert not psutil.wait_procs(set(psutil.Process().children()) - before, 20)[1]


def test_a_killed_dask_worker_loses_nothing(here):
    from distributed import Client, LocalCluster

    study = water_study("a.mfnb", 8)

    def slow(atoms):
        (here / atoms.info["id"]).touch()
        time.sleep(0.7)
        return atoms.get_volume()

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def kill_when_busy():
            while len(list(here.glob("w*"))) < 3:
                time.sleep(0.05)
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill_when_busy, daemon=True).start()
        mfnb.run(study, everything(study), slow, executor=client)
        assert victim not in client.run(os.getpid).values()
    assert study.values("energy", "pbe")["value"].to_dict() == {
        name: study.landscape[name].get_volume() for name in study.landscape
    }


@pytest.mark.parametrize("batch", [None, 5])
def test_a_search_stops_when_it_is_sure(batch):
    study, truth = pool_study(), pool().table["pbe"]
    result = mfnb.search(study, truth, 100, top=3, batch=batch)
    assert "goal is met" in result.ending
    assert result.spent < 30
    assert set(truth.nsmallest(3).index) <= set(result.jobs["id"])


def test_a_search_that_is_sure_spends_nothing_while_its_leader_is_pending_elsewhere():
    study, truth = pool_study(), pool().table["pbe"]
    study.submit(study.batch("energy", "pbe", [truth.idxmin()]), "a batch folder")
    result = mfnb.search(study, truth, 150, top=3)
    assert f"'{truth.idxmin()}' failed or is pending" in result.ending
    assert result.spent < 40


def test_a_search_keeps_its_budget_across_levels():
    study = pool_study({"ff": 0, "pbe": 1, "pbe0": 30})
    result = mfnb.search(study, {"pbe": "column:pbe", "pbe0": "column:pbe0"}, 75, top=5, confidence=None)
    assert 45 < result.spent == study.status()["spent"].sum() <= 75
    assert result.ending.startswith("The budget is spent. You probably hold")
    with pytest.raises(mfnb.InputError, match="share one evaluator"):
        mfnb.search(study, "column:pbe", 75)


def test_a_search_ends_when_every_job_fails():
    result = mfnb.search(pool_study(), pool().table["pbe"][:0], 150)
    assert "Every pbe job failed" in result.ending
    assert len(result.jobs) < 20

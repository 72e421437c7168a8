"""An interruption, or an evaluator that cannot work, is no failure of a crystal."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

import mfnb
from mfnb import Limit, Property, Study
from tests.samples import pool, pool_study, water_landscape

# The first job ends at once. Each later one says that it has begun, and never ends.
RUN = """
import os, time, pathlib, mfnb
def evaluator(atoms):
    if atoms.info["id"] != "w0":
        pathlib.Path(f"began-{os.getpid()}").touch()
        time.sleep(600)
    return 1.0
study = mfnb.Study.open("a.mfnb")
def work():
    mfnb.run(study, study.batch("volume", "exact", study.landscape.ids), evaluator, workers=1)
"""


def volume_study(path=None, count=6, cost=1):
    return Study.create(path, water_landscape(count), [Property("volume", levels={"exact": cost}, descriptor=[])])


def everything(study):
    return study.batch("volume", "exact", study.landscape.ids)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def second_job_s_process():
    return int(until(lambda: list(Path().glob("began-*")))[0].name.removeprefix("began-"))


def assert_nothing_is_barred(study, helper):
    until(lambda: is_gone(helper) and study.jobs().empty)
    assert list(study.values("volume", "exact").index) == ["w0"]
    assert len(study.suggest(9)) == 5


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_for_the_run(here, number):
    study = volume_study("a.mfnb")
    # A shell that starts the tests in the background makes them and their children ignore SIGINT.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); work()"
    process = subprocess.Popen([sys.executable, "-c", RUN + start], stderr=subprocess.DEVNULL)
    helper = second_job_s_process()
    assert len(study.jobs("pending")) == 5
    process.send_signal(number)
    process.wait(120)
    assert_nothing_is_barred(study, helper)


def test_a_scheduler_s_signal_that_reaches_the_helper_first(here):
    study = volume_study("a.mfnb")
    process = subprocess.Popen([sys.executable, "-c", RUN + "work()"], stderr=subprocess.PIPE, text=True)
    os.kill(helper := second_job_s_process(), signal.SIGTERM)
    assert "was interrupted" in process.communicate()[1]
    assert_nothing_is_barred(study, helper)


@pytest.mark.parametrize("start", ["work()", "import threading; threading.Thread(target=work, daemon=True).start()"])
def test_a_kernel_that_is_shut_down_in_mid_run(here, start):
    from jupyter_client.manager import start_new_kernel

    study = volume_study("a.mfnb")
    manager, client = start_new_kernel(cwd=str(here))
    try:
        client.execute(RUN + start)
        helper = second_job_s_process()
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert_nothing_is_barred(study, helper)


def test_the_jobs_of_another_host_are_released_when_it_falls_silent(monkeypatch):
    study = volume_study()
    with study.running() as owner:
        study.submit(everything(study), owner=owner)
        monkeypatch.setattr("socket.gethostname", lambda: "another")
        assert len(study.jobs("pending")) == 6
        monkeypatch.setattr("mfnb.study.jobs._SILENCE", 0)
        assert study.jobs().empty


def test_a_dask_restart_bars_nothing(here):
    from distributed import Client, LocalCluster

    def endless(atoms):
        (here / f"began-{os.getpid()}").touch()
        time.sleep(600)

    study = volume_study()
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        restart = threading.Thread(target=lambda: second_job_s_process() and client.restart())
        restart.start()
        with pytest.warns(UserWarning, match="interrupted"):
            done = mfnb.run(study, everything(study), endless, executor=client)
        restart.join()
    assert set(done["status"]) == {"not run"}
    assert study.jobs().empty


def test_a_mistyped_evaluator_stops_early_and_bars_nothing():
    study = volume_study(count=12)
    with pytest.warns(UserWarning, match="Every exact job failed.*get_volum"):
        done = mfnb.run(study, everything(study), lambda atoms: atoms.get_volum(), workers=1)
    assert done["status"].value_counts().to_dict() == {"not run": 9, "failed": 3}
    assert study.jobs().empty


def test_a_time_out_ends_the_programs_that_an_evaluator_started(here):
    def evaluator(atoms):
        if atoms.info["id"] == "w1":
            subprocess.run(["sh", "-c", f"sleep 600 & touch {here}/began-$!"])  # its parent leaves it behind
            if not os.fork():  # this one holds the helper's pipes
                (here / f"began-{os.getpid()}").touch()
            time.sleep(600)
        return 1.0

    study = volume_study(count=2)
    mfnb.run(study, everything(study), evaluator, timeout=3, workers=1)
    assert "time-out" in study.jobs("failed")["reason"].item()
    children = [int(path.name.removeprefix("began-")) for path in here.glob("began-*")]
    assert len(children) == 2
    until(lambda: all(map(is_gone, children)), 20)


@pytest.mark.parametrize("batch", [None, 10])
def test_a_search_keeps_its_budget_when_jobs_cost_more_than_declared(batch):
    study = volume_study(count=30)

    def dear(atoms):
        return mfnb.Result(atoms.get_volume(), cost=2.5)

    result = mfnb.search(study, dear, budget=21, batch=batch, workers=2, confidence=None)
    assert result.spent == study.status()["spent"].sum() == 20
    assert study.jobs().empty


def test_no_seeds_are_bought_under_a_limit_that_nothing_can_meet():
    study = pool_study({"ff": 0})
    study.set_property(Property("area", goal="max", levels={"zeo": 1}, descriptor=["x"]))
    with pytest.raises(mfnb.InputError, match="limit on 'energy'"):
        mfnb.search(study, pool().table["area"], 50, limits={"energy": Limit(at_most=-500)})
    assert study.status()["spent"].sum() == 0


def test_a_level_without_an_evaluator_is_left_out():
    study = pool_study({"ff": 0, "pbe": 1, "pbe0": 3})
    assert set(mfnb.search(study, {"pbe0": "column:pbe0"}, 40, top=2).jobs["level"]) == {"pbe0"}

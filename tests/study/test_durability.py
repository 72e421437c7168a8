"""Kills, rival writers and a full disk leave a study that opens with every acknowledged value."""

import os
import resource
import signal
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

import mfnb
from mfnb.errors import StorageError
from tests.evaluators.fake_code import finish_jobs, written_batch
from tests.samples import pool_study


def in_child(work):
    """Fork, so that a hundred writers need not each import the package. Returns the pid and a pipe to read."""
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        return pid, os.fdopen(reader)
    try:
        work(lambda line: os.write(writer, f"{line}\n".encode()))
    finally:
        os._exit(0)


def assert_sound(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_hundred_kills_while_recording_and_collecting(here):
    study = written_batch("a.mfnb", "batch")
    finish_jobs(here / "batch")
    mfnb.collect(study)
    study.close()
    rng, acknowledged = np.random.default_rng(0), set()
    for trial in range(100):

        def work(tell, trial=trial):
            own = mfnb.Study.open("a.mfnb")
            tell("ready")
            for step in range(10**6):
                own.record("energy", "ff", dict.fromkeys(own.landscape, value := trial * 1e6 + step))
                tell(value)
                if trial % 2:
                    finish_jobs(here / "batch", shift=value / 1e9)
                    mfnb.collect(own, "batch")

        pid, pipe = in_child(work)
        with pipe:
            assert pipe.readline() == "ready\n"
            time.sleep(rng.uniform(0, 0.15))
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            acknowledged |= set(map(float, pipe))
        with mfnb.Study.open("a.mfnb") as study:
            assert study.values("energy", "ff")["value"].nunique() == 1 or not acknowledged, "a write is all or nothing"
            assert acknowledged <= set(study.history()["value"])
            assert len(study.values("energy", "pbe")) == 4
    assert len(acknowledged) > 100
    assert_sound("a.mfnb")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_two_writers_at_once(here):
    pool_study(path="a.mfnb").close()

    def work(tell, start):
        study = mfnb.Study.open("a.mfnb")
        for k in range(start, 200, 2):
            study.record("energy", "pbe", {f"c{k}": k, "c0": k})
            tell(k)

    children = [in_child(lambda tell, start=start: work(tell, start)) for start in (0, 1)]
    for pid, pipe in children:
        with pipe:
            assert len(pipe.readlines()) == 100
        os.waitpid(pid, 0)
    study = mfnb.Study.open("a.mfnb")
    assert len(study.values("energy", "pbe")) == 200
    shared = study.history().query("level == 'pbe' and id == 'c0'")
    assert shared["supersedes"].tolist()[1:] == shared.index[:-1].tolist()


def test_a_disk_that_takes_no_more(here):
    study, done = pool_study(path="a.mfnb"), 0
    limit, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((here / "a.mfnb").stat().st_size + 9000, limit[1]))
    try:
        with pytest.raises(StorageError, match="as it was before"):
            for done in range(200):
                study.record("energy", "pbe", {f"c{done}": done}, source="x" * 500)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)
    assert len(mfnb.Study.open("a.mfnb").values("energy", "pbe")) == len(study.values("energy", "pbe")) == done > 0
    assert study.record("energy", "pbe", {"c199": 1}) == 1
    assert_sound("a.mfnb")

"""The array script and its options, without a cluster."""

import os
import signal
import subprocess

import pytest

from mfnb.errors import InputError
from mfnb.evaluators.slurm import QueueState, Stage, array_script, job_stage, queue_state
from mfnb.evaluators.slurm_options import parse_options
from tests.evaluators.local_slurm import wait_until

USUAL = ["--time=4:00:00", "-N 2", "--exclusive", '--comment="my jobs"']


@pytest.mark.parametrize(
    ("given", "lines"),
    [
        ({"time": "4:00:00", "N": 2, "exclusive": True, "comment": "my jobs", "requeue": False}, USUAL),
        ({"--time": "4:00:00", "-N": "2", "--exclusive": None, "comment": "my jobs"}, USUAL),
        ("--time=4:00:00 -N 2 --exclusive --comment='my jobs'", USUAL),
        ('--time 4:00:00 -N2 --exclusive --comment "my jobs"', USUAL),
        ("time=4:00:00 N=2 exclusive comment='my jobs'", USUAL),
        ("#SBATCH --time=4:00:00  # enough\n#SBATCH -N 2\n#SBATCH --exclusive\n#SBATCH --comment='my jobs'", USUAL),
        (["--time 4:00:00", "-N 2", "--exclusive", "--comment=my jobs"], USUAL),
        (["--time", "4:00:00", "-N", "2", "--exclusive", "--comment", "my jobs"], USUAL),
        (["time=4:00:00 N=2", "exclusive", "comment=my jobs"], USUAL),
        ({"cpus_per_task": 4, "mail-type": ["END", "FAIL"]}, ["--cpus-per-task=4", "--mail-type=END,FAIL"]),
        ({"mem": 0, "exclusive": "user"}, ["--mem=0", "--exclusive=user"]),
        ("--export A=1,B=2 -Hv -t5 --new-switch", ["--export=A=1,B=2", "-H", "-v", "-t 5", "--new-switch"]),
        ({"comment": 'a "b" #c'}, ['--comment="a \\"b\\" #c"']),
        ("", []),
    ],
)
def test_options_in_every_usual_form(given, lines):
    assert [option.line for option in parse_options(given)] == [f"#SBATCH {line}" for line in lines]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("4:00:00", "not the name"),
        ({"4:00:00": ""}, "not the name"),
        ({"time\necho": 1}, "not the name"),
        ("--time --exclusive", "'time' needs a value"),
        ({"N": True}, "'N' needs a value"),
        ("--comment 'open", "cannot be read"),
        ({"comment": "a\necho b"}, "line break"),
    ],
)
def test_bad_options(given, cause):
    with pytest.raises(InputError, match=cause):
        parse_options(given)


def test_an_array_can_be_throttled():
    assert "#SBATCH --array=1-7%2\n" in array_script(7, {"array": "%2"}, "")


@pytest.fixture
def batch(tmp_path):
    """A batch whose first job runs until a file `go` exists."""
    for name, command in {"a": "echo $$ > pid; until [ -e ../go ]; do sleep 0.05; done", "b": "false"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.sh").write_text(f"echo x >> ran; {command}\n")
    (tmp_path / "jobs.txt").write_text("a\nb\n")
    (tmp_path / "submit.sh").write_text(array_script(1, None, "set -eu"))
    return tmp_path


def stages(batch, queue=QueueState.UNKNOWN):
    return [job_stage(batch / name, queue) for name in "ab"]


def stand_in(folder, program, answer):
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin" / program).write_text(f"#!/bin/sh\necho '{answer}'\n")
    (folder / "bin" / program).chmod(0o755)
    return f"{folder / 'bin'}:{os.environ['PATH']}"


# The records are as SLURM 22.05 gave them while it stopped a task.
@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("JobState=COMPLETING Reason=None Restarts=1 ", [Stage.RUNNING, Stage.WAITING]),
        ("JobState=COMPLETING Reason=None Restarts=0 PreemptTime=None", [Stage.INTERRUPTED, Stage.INTERRUPTED]),
        ("JobState=COMPLETING Reason=TimeLimit Restarts=0 ", [Stage.TIMED_OUT, Stage.INTERRUPTED]),
        ("", [Stage.RUNNING, Stage.WAITING]),
    ],
)
@pytest.mark.parametrize("first_signalled", ["script", "program"])
def test_a_stopped_task_finishes_nothing_and_can_run_again(batch, record, expected, first_signalled):
    slurm = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "1", "SLURM_SUBMIT_DIR": str(batch)}
    environment = os.environ | slurm | {"PATH": stand_in(batch, "scontrol", record)}
    with subprocess.Popen(["bash", batch / "submit.sh"], env=environment) as script:
        wait_until(lambda: (batch / "a/pid").exists() and (batch / "a/pid").read_text())
        program = int((batch / "a/pid").read_text())
        os.kill(script.pid if first_signalled == "script" else program, signal.SIGTERM)
    assert script.returncode == 143
    assert stages(batch) == expected

    (batch / "go").touch()
    environment["PATH"] = stand_in(batch, "scontrol", "JobState=RUNNING")
    for _ in range(2):
        subprocess.run(["bash", batch / "submit.sh"], env=environment, check=False)
    assert stages(batch) == [Stage.FINISHED, Stage.FINISHED]
    assert [(batch / name / "ran").read_text().count("x") for name in "ab"] == [2, 1]


@pytest.mark.parametrize(
    ("mark", "is_queued", "expected"),
    [
        ("here whole", True, [Stage.RUNNING, Stage.WAITING]),
        ("here whole", False, [Stage.INTERRUPTED, Stage.INTERRUPTED]),
        ("here part", False, [Stage.INTERRUPTED, Stage.WAITING]),
        ("elsewhere whole", False, [Stage.RUNNING, Stage.WAITING]),
    ],
)
def test_the_queue_shows_tasks_that_left_no_mark(batch, monkeypatch, mark, is_queued, expected):
    (batch / "a/.started").touch()
    (batch / ".submitted").write_text(mark)
    stand_in(batch, "scontrol", "ClusterName             = here")
    monkeypatch.setenv("PATH", stand_in(batch, "squeue", batch / "submit.sh" if is_queued else "/other/submit.sh"))
    assert stages(batch, queue_state(batch)) == expected

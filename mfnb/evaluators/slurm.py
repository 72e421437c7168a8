"""The script that runs a batch as a SLURM array, and what its marks say about each job."""

import subprocess
from enum import Enum, auto
from pathlib import Path

from mfnb.evaluators.slurm_options import SlurmOptions, parse_options

SCRIPT = "submit.sh"
JOB_LIST = "jobs.txt"
# Marks in a job's folder. Only FINISHED keeps the script from running the job again.
STARTED = ".started"
FINISHED = ".finished"
TIMED_OUT = ".timed-out"
CANCELLED = ".cancelled"
# A mark in the batch's folder: the cluster's name, and then "whole" unless only some of the tasks were submitted.
SUBMITTED = ".submitted"

MOST_TASKS = 1000  # SLURM's usual limit on an array; tasks then take several jobs each
PATIENCE = 20  # seconds to wait for an answer from SLURM

_TEXT = r"""#!/bin/bash
#SBATCH --job-name=mfnb
#SBATCH --array=1-{tasks}{throttle}
#SBATCH --output=slurm-%A_%a.log
#SBATCH --open-mode=append
{options}
# In this folder, `sbatch submit.sh` runs each job as one task, and `bash submit.sh` runs them in turn.
# Either can be repeated: jobs that have finished are skipped. Load modules here.
{setup}

set +eu
task=${{SLURM_ARRAY_JOB_ID:+${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID}}

# What SLURM knows of this task; nothing outside SLURM.
record() {{ [ -n "$task" ] && scontrol show job "$task" 2> /dev/null; }}

if [ -n "$SLURM_ARRAY_TASK_ID" ] && [ -f "$SLURM_SUBMIT_DIR/{job_list}" ]; then
    cd "$SLURM_SUBMIT_DIR"
else
    script=$(record | sed -n 's/^ *Command=//p')
    cd "$(dirname "${{script:-$0}}")"
fi
[ -f {job_list} ] || {{ echo "{job_list} is not here. Submit from the batch's folder." >&2; exit 1; }}

if [ -n "$SLURM_ARRAY_TASK_ID" ]; then
    mapfile -t jobs < <(sed -n "${{SLURM_ARRAY_TASK_ID}}~{tasks}p" {job_list})
    [ "$SLURM_ARRAY_TASK_COUNT" = {tasks} ] && extent=whole || extent=part
    [ -n "$task" ] && echo "$SLURM_CLUSTER_NAME $extent" > {submitted}
else
    mapfile -t jobs < {job_list}
    rm -f {submitted}
fi

# The task is being stopped. Its jobs stay unfinished, and are marked only if SLURM will not run the task again.
stop() {{
    trap '' TERM INT HUP
    [ -n "$child" ] && kill -TERM -- "-$child" 2> /dev/null
    case $(record) in
        *JobState=TIMEOUT* | *Reason=TimeLimit*) mark={timed_out} ;;
        *" PreemptTime="[0-9]*) exit 143 ;;
        *" Restarts=${{SLURM_RESTART_COUNT:-0}} "*) mark={cancelled} ;;  # a requeue has raised the count by now
        *) exit 143 ;;
    esac
    for other in "${{jobs[@]}}"; do
        [ -e "$other/{finished}" ] && continue
        if [ "$other" = "$job" ]; then touch "$other/$mark"; else touch "$other/{cancelled}"; fi
    done
    exit 143
}}
trap stop TERM INT HUP

# SLURM may signal the program a moment before this script, so a failure can be the first sign of a stop.
is_being_stopped() {{
    record | grep -Eq '^ *JobState=([^R]|REQUEUE)| PreemptTime=[0-9]'
}}

for job in "${{jobs[@]}}"; do
    rm -f "$job/{timed_out}" "$job/{cancelled}"
done
for job in "${{jobs[@]}}"; do
    [ -d "$job" ] && [ ! -e "$job/{finished}" ] || continue
    touch "$job/{started}"
    set -m  # a process group of its own, so that all of the job can be stopped
    (cd "$job" && exec bash ./run.sh < /dev/null) &
    child=$!
    set +m
    wait "$child"
    status=$?
    child=
    if [ $status = 143 ] || {{ [ $status != 0 ] && is_being_stopped; }}; then stop; fi
    touch "$job/{finished}"
done
exit "${{status:-0}}"
"""


class Stage(Enum):
    """How far the script has come with a job."""

    WAITING = auto()  # not begun, or not run by the script
    RUNNING = auto()  # or stopped, and due to run again
    FINISHED = auto()  # its command ended, well or badly
    TIMED_OUT = auto()
    INTERRUPTED = auto()  # cancelled or lost through no fault of its own, and not due to run again


class QueueState(Enum):
    """What SLURM says of a batch."""

    UNKNOWN = auto()
    QUEUED = auto()  # a task is waiting or running
    PART_ENDED = auto()  # some of its tasks were submitted, and none is left
    ENDED = auto()  # all were submitted, and none is left


def array_script(job_count: int, slurm: SlurmOptions | None, setup: str) -> str:
    """The text of a batch's script.

    Args:
        job_count: The number of lines in the batch's list of jobs.
        slurm: Options for sbatch. An `array` of "%8" limits how many tasks run at once.
        setup: Shell text to run first, such as "module load vasp".
    """
    lines = []
    throttle = ""
    for option in parse_options(slurm):
        if option.name in ("a", "array") and str(option.value).startswith("%") and str(option.value)[1:].isdigit():
            throttle = str(option.value)
        else:
            lines.append(option.line)
    return _TEXT.format(
        tasks=min(job_count, MOST_TASKS),
        throttle=throttle,
        options="\n".join(lines),
        setup=setup,
        job_list=JOB_LIST,
        started=STARTED,
        finished=FINISHED,
        timed_out=TIMED_OUT,
        cancelled=CANCELLED,
        submitted=SUBMITTED,
    )


def job_stage(job: Path, queue: QueueState) -> Stage:
    """How far the job in folder `job` has come, given the state of its batch from just before."""
    if (job / FINISHED).exists():
        return Stage.FINISHED
    if (job / TIMED_OUT).exists():
        return Stage.TIMED_OUT
    has_started = (job / STARTED).exists()
    is_gone = queue is QueueState.ENDED or (queue is QueueState.PART_ENDED and has_started)
    if is_gone or (job / CANCELLED).exists():
        return Stage.INTERRUPTED
    return Stage.RUNNING if has_started else Stage.WAITING


def queue_state(batch: Path) -> QueueState:
    """Ask SLURM about the batch in this folder, if a task of it has run on this machine's cluster.

    A task that is cancelled while it waits, or killed outright, leaves no mark. Only the queue shows that it is gone.
    """
    try:
        cluster, _, extent = (batch / SUBMITTED).read_text("utf-8").strip().rpartition(" ")
        owner = (batch / SUBMITTED).stat().st_uid
        settings = _ask("scontrol", "show", "config")
        if ["ClusterName", "=", cluster] not in [line.split() for line in settings]:
            return QueueState.UNKNOWN
        scripts = _ask("squeue", "--all", "--noheader", f"--user={owner}", "--format=%o")
    except (OSError, ValueError, subprocess.SubprocessError):
        return QueueState.UNKNOWN
    if any(Path(script).parent.resolve() == batch.resolve() for script in set(scripts)):
        return QueueState.QUEUED
    return QueueState.ENDED if extent == "whole" else QueueState.PART_ENDED


def _ask(*command: str) -> list[str]:
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE, check=True)
    return answer.stdout.splitlines()

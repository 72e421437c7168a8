"""A one-node SLURM of a test's own, with its own key, that listens on localhost alone."""

import getpass
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=usual Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
"""


def ask(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True, timeout=60).stdout.strip()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "SLURM took too long"
        time.sleep(0.2)


@contextmanager
def running_slurm(monkeypatch):
    """Start the daemons, and point SLURM's commands at them."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))  # a socket's path must be short
        (home / "spool").mkdir()
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        settings = SETTINGS.format(home=home, user=getpass.getuser(), controller_port=_port(), node_port=_port())
        (home / "slurm.conf").write_text(settings)
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))

        files = {"socket": "munge.socket", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        options = [f"--{option}={home / name}" for option, name in files.items()]
        stack.enter_context(_daemon("munged", "--foreground", "--force", *options))
        wait_until((home / "munge.socket").exists)
        stack.enter_context(_daemon(*_as_localhost(), "slurmctld", "-D"))
        stack.enter_context(_daemon(*_as_localhost(), "slurmd", "-D", "-N", "localhost"))
        wait_until(lambda: ask("sinfo", "--noheader", "--partition=usual", "--format=%T") == "idle")
        try:
            yield
        finally:
            ask("scancel", f"--user={getpass.getuser()}")
            wait_until(lambda: not ask("squeue", "--noheader"))


@contextmanager
def _daemon(*command):
    process = subprocess.Popen(command)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def _as_localhost():
    """The daemons listen at the address of the host's name. If that is another, they get a name of their own."""
    with suppress(OSError):
        if socket.gethostbyname(socket.gethostname()) == "127.0.0.1":
            return []
    return ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]


def _port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]

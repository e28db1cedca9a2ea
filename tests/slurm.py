"""Slurm's own daemons on loopback: two nodes, each with two stand-in GPUs."""

import contextlib
import getpass
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from benchmarks.loopback.processes import kill, marked, wait_for
from cluster.node import free_port
from core.gpu_probe import TRUST_GPUS

SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=60
MinJobAge=2
ReturnToService=2
GresTypes=gpu
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=4 Gres=gpu:2
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=4 Gres=gpu:2
PartitionName=gpus Nodes=ALL State=UP
"""
DAEMONS = ("munged", "slurmctld", "slurmd")


def is_installed():
    return all(map(shutil.which, DAEMONS))


@contextlib.contextmanager
def running_slurm(environment):
    """Gives the environment in which Slurm's commands reach it."""
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as name:
        folder = Path(name)
        host, ports = socket.gethostname().partition(".")[0], [free_port() for _ in range(3)]
        text = SETTINGS.format(folder=folder, host=host, ports=ports, user=getpass.getuser())
        (folder / "slurm.conf").write_text(text)
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "munge.key").write_bytes(secrets.token_bytes(64))
        (folder / "munge.key").chmod(0o600)
        environment = environment | {"SLURM_CONF": str(folder / "slurm.conf"), TRUST_GPUS: "1"}
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        daemons = []

        def start(*command):
            daemons.append(subprocess.Popen(command, env=environment, cwd=folder))

        def states():
            command = ["sinfo", "--noheader", "--Node", "--format=%t"]
            return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.split()

        try:
            start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
            wait_for((folder / "munge.socket").exists, "munge")
            start("slurmctld", "-D")
            for node in ("one", "two"):
                start("slurmd", "-D", "-N", node)
            wait_for(lambda: states() == ["idle", "idle"], "Slurm's nodes", 120)
            yield environment
        finally:
            kill(list(marked("SLURM_CONF", environment["SLURM_CONF"])))
            for daemon in daemons:
                daemon.kill()
                daemon.wait()

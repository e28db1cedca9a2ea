"""Jobs on Slurm, as the login node sees them. Importing this module doesn't import Ray."""

import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cluster.jobs import STOPPED
from cluster.work import ClusterError, last_line

WARNING_SIGNAL = "USR2"
"""Tune takes USR1 for itself."""
WARNING_SECONDS = 120
"""How long before the time limit the job checkpoints. Slurm may warn up to a minute earlier still."""
LEAST_MINUTES = 5
CPUS_PER_GPU = 4
TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
ENDED = ("COMPLETED", "FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "DEADLINE", "BOOT_FAIL", "PREEMPTED")


@dataclass(frozen=True)
class Request:
    partition: str | None = None
    account: str | None = None
    nodes: int | None = None
    time: str | None = None
    gpus: int | None = None
    cpus: int | None = None
    """Both for each node."""
    others: Sequence[str] = ()

    def options(self) -> list[str]:
        if self.time is not None and minutes(self.time) < LEAST_MINUTES:
            raise ClusterError(
                f"--time must be at least {LEAST_MINUTES} minutes, to leave time to checkpoint"
            )
        values = {
            "partition": self.partition,
            "account": self.account,
            "nodes": self.nodes or 1,
            "time": self.time,
            "gres": self.gpus and f"gpu:{self.gpus}",
            "ntasks-per-node": 1,
            "cpus-per-task": self.cpus or CPUS_PER_GPU * (self.gpus or 1),
        }
        return [*(f"--{name}={value}" for name, value in values.items() if value), *self.others]


def minutes(time: str) -> float:
    """Slurm reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if not (match := TIME.fullmatch(time)):
        raise ClusterError(f"--time takes minutes, H:MM:SS or D-H, not {time!r}")
    days, first, second, third = (int(part or 0) for part in match.groups())
    if match[1] is None and match[4] is None:
        return first + second / 60
    return (days * 24 + first) * 60 + second + third / 60


def submit(name: str, folder: Path, python_arguments: Sequence[str], request: Request) -> "SlurmJob":
    """Run this Python in `folder`, which all nodes must see. The job's output goes to `folder`/job.log."""
    script = folder / "job.sh"
    script.write_text(
        "#!/bin/sh\n"
        f"export PYTHONPATH={shlex.quote(str(folder))}${{PYTHONPATH:+:$PYTHONPATH}}\n"
        f"exec {shlex.join([sys.executable, '-u', *python_arguments])}\n"
    )
    printed = call(
        "sbatch",
        "--parsable",
        f"--job-name={name}",
        f"--chdir={folder}",
        "--output=job.log",
        "--open-mode=append",
        "--requeue",
        f"--signal=B:{WARNING_SIGNAL}@{WARNING_SECONDS}",
        *request.options(),
        str(script),
    )
    return SlurmJob(last_line(printed).partition(";")[0])


@dataclass(frozen=True)
class SlurmJob:
    id: str

    def exit_status(self) -> int | None:
        state = self._field("JobState")
        if state == "CANCELLED":
            return STOPPED
        if state not in ENDED:
            return None
        return int(self._field("ExitCode").partition(":")[0]) or int(state != "COMPLETED")

    def output(self) -> str:
        log = Path(self._field("StdOut", ".*"))
        return log.read_text(errors="replace") if log.is_file() else ""

    def stop(self) -> None:
        # Plain `scancel` would end Ray's processes before the runs have checkpointed.
        if self._field("JobState") == "RUNNING":
            call("scancel", "--batch", "--signal=TERM", self.id)
        elif self.exit_status() is None:
            call("scancel", self.id)

    def _field(self, name: str, value: str = r"\S*") -> str:
        return field(call("scontrol", "show", "job", self.id), name, value)


def field(shown: str, name: str, value: str = r"\S*") -> str:
    """One of the NAME=VALUE pairs that `scontrol show` prints."""
    found = re.search(rf"(?<!\S){name}=({value})", shown)
    return found[1] if found else ""


def call(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except FileNotFoundError:
        raise ClusterError(f"there is no `{command[0]}` here; use Slurm from its login node") from None
    except subprocess.CalledProcessError as error:
        raise ClusterError(f"Slurm refused: {last_line(error.stderr)}") from None

"""Jobs on Slurm, as the login node sees them. Importing this module doesn't import Ray."""

import re
import shlex
import subprocess
import sys
import time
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
FOLDER = ".ablata-jobs"
LOG_FILE, ID_FILE, EXIT_FILE = "job.log", "job.id", "job.exit"
"""In a job's own folder. They outlast Slurm's memory of it, which is five minutes."""
MOST_ASKING_SECONDS = 30.0
"""Slurm's controller serves everyone, and is asked ever less often while a job goes on."""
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


def minutes(limit: str) -> float:
    """Slurm reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if not (match := TIME.fullmatch(limit)):
        raise ClusterError(f"--time takes minutes, H:MM:SS or D-H, not {limit!r}")
    days, first, second, third = (int(part or 0) for part in match.groups())
    if match[1] is None and match[4] is None:
        return first + second / 60
    return (days * 24 + first) * 60 + second + third / 60


def submit(name: str, folder: Path, python_arguments: Sequence[str], request: Request) -> "SlurmJob":
    """Run this Python in `folder`, which all nodes must see. The job's output goes to `folder`/job.log."""
    script = folder / "job.sh"
    script.write_text(
        "#!/bin/sh\n"
        f": > {EXIT_FILE}\n"
        f"export PYTHONPATH={shlex.quote(str(folder))}${{PYTHONPATH:+:$PYTHONPATH}}\n"
        f"exec {shlex.join([sys.executable, '-u', *python_arguments])}\n"
    )
    for file in (LOG_FILE, EXIT_FILE):
        (folder / file).touch()  # NFS would go on saying for a minute that they aren't there.
    printed = call(
        "sbatch",
        "--parsable",
        f"--job-name={name}",
        f"--chdir={folder}",
        f"--output={LOG_FILE}",
        "--open-mode=append",
        "--requeue",
        f"--signal=B:{WARNING_SIGNAL}@{WARNING_SECONDS}",
        *request.options(),
        str(script),
    )
    job_id = last_line(printed).partition(";")[0]
    (folder / ID_FILE).write_text(job_id)
    return SlurmJob(job_id, folder)


def note_exit(status: int) -> None:
    """Called by the job itself, in its folder."""
    Path(EXIT_FILE).write_text(str(status))


def find(job_id: str) -> "SlurmJob":
    """Among the jobs that were submitted from this folder; or else any that Slurm still knows."""
    for file in sorted(Path(FOLDER).glob(f"*/{ID_FILE}"), key=lambda file: -file.stat().st_mtime):
        if file.read_text().strip() == job_id:
            return SlurmJob(job_id, file.parent)
    if not (shown := _shown(job_id)):
        raise ClusterError(
            f"Slurm knows no job {job_id} any more; ask from the folder that it was submitted in"
        )
    return SlurmJob(job_id, Path(field(shown, "WorkDir", ".*")))


class SlurmJob:
    def __init__(self, job_id: str, folder: Path) -> None:
        self.id, self._folder = job_id, folder
        self._shown, self._ask_at, self._pause = "", 0.0, 1.0

    def exit_status(self) -> int | None:
        if (noted := self._read(EXIT_FILE)).isdecimal():
            return int(noted)
        if time.monotonic() >= self._ask_at:
            self._shown, self._ask_at = _shown(self.id), time.monotonic() + self._pause
            self._pause = min(2 * self._pause, MOST_ASKING_SECONDS)
        if not self._shown:
            return 1  # It was killed, and has been forgotten since.
        state = field(self._shown, "JobState")
        if state == "CANCELLED":
            return STOPPED
        if state not in ENDED:
            return None
        return int(field(self._shown, "ExitCode").partition(":")[0]) or int(state != "COMPLETED")

    def output(self) -> str:
        return self._read(LOG_FILE)

    def stop(self) -> None:
        # Plain `scancel` would end Ray's processes before the runs have checkpointed.
        if field(_shown(self.id), "JobState") == "RUNNING":
            call("scancel", "--batch", "--signal=TERM", self.id)
        elif self.exit_status() is None:
            call("scancel", self.id)

    def _read(self, name: str) -> str:
        file = self._folder / name
        return file.read_text(errors="replace") if file.is_file() else ""


def _shown(job_id: str) -> str:
    """Empty for a job that Slurm has forgotten."""
    try:
        return call("scontrol", "show", "job", job_id)
    except ClusterError as error:
        if "Invalid job id" in str(error):
            return ""
        raise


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

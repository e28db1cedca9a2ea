"""What this process may use of the machine that it runs on. Ray alone would take all of it."""

import os
import re
import sys
import tempfile

from cluster import ray_private
from cluster.work import ClusterError, Resources

MOST_FOLDER_BYTES = 23
"""A socket's path has at most 103 bytes on a Mac, and the rest of it takes up to 80."""
SLURM_GPUS = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS")


def refuse_unsupported() -> None:
    if sys.platform not in ("linux", "darwin"):
        remedy = "use WSL 2" if sys.platform == "win32" else "use one of those"
        raise ClusterError(f"Ablata runs studies on Linux and macOS, not on {sys.platform}; {remedy}")


def share() -> Resources:
    return Resources(cores(), gpus())


def cores() -> int:
    limits = [ray_private.cores_of_container()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    # The shell of `salloc` has only the second, as in `4(x2),8`. Not every Slurm pins a job to its cores.
    granted = os.environ.get("SLURM_CPUS_ON_NODE") or os.environ.get("SLURM_JOB_CPUS_PER_NODE", "")
    limits += map(int, re.findall(r"^\d+", granted))
    return max(1, min(limits))


def gpus() -> int:
    """Ray counts Apple's GPU, which has no CUDA; and all of a node's, in a Slurm job that has none."""
    in_job_without = "SLURM_JOB_ID" in os.environ and not any(name in os.environ for name in SLURM_GPUS)
    return 0 if sys.platform == "darwin" or in_job_without else ray_private.gpus_of_machine()


def folder_for_ray() -> str:
    """A new one, whose path leaves room for Ray's sockets."""
    usual = tempfile.gettempdir()
    parent = usual if len(os.fsencode(usual)) <= MOST_FOLDER_BYTES else "/tmp"
    return tempfile.mkdtemp(prefix="ablata-", dir=os.environ.get("RAY_TMPDIR") or parent)

"""`submit`, `logs` and `stop`: a study as a job on a Ray or Slurm cluster."""

import sys
import time
from typing import Annotated, Any

import typer

from cluster.jobs import POLL_SECONDS, STARTED, STOPPED, Job, follow
from core.errors import InputError
from studies.cli.options import (
    DEFAULT_STORE,
    AcceptStaleOption,
    RecomputeOption,
    SetOption,
    StoreOption,
    StudySource,
)

CHECK_SECONDS = 60

AddressOption = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar="RAY_API_SERVER_ADDRESS", help="The Ray cluster's dashboard."),
]
JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="As `submit` printed it; a number on Slurm.")]


def _for_slurm(metavar: str, help: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=f"With --slurm: {help}.", **limits)


def submit(
    study: StudySource,
    changes: SetOption = None,
    address: AddressOption = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Print the job's id, and don't follow it.")
    ] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Start Ray in a Slurm job.")] = False,
    partition: Annotated[str | None, _for_slurm("NAME", "the partition")] = None,
    account: Annotated[str | None, _for_slurm("NAME", "the account")] = None,
    nodes: Annotated[int | None, _for_slurm("N", "how many nodes; 1 by default", min=1)] = None,
    time: Annotated[str | None, _for_slurm("H:MM:SS", "the limit, before which the job is requeued")] = None,
    gpus: Annotated[int | None, _for_slurm("N", "GPUs on each node; none by default", min=0)] = None,
    cpus: Annotated[int | None, _for_slurm("N", "cores on each node; 4, or 4 for each GPU", min=1)] = None,
    sbatch: Annotated[list[str] | None, _for_slurm("OPTION", "any other, as --sbatch=--mem=64G")] = None,
    accept_stale: AcceptStaleOption = False,
    recompute: RecomputeOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Run a study as a job on a cluster, which goes on when this command ends."""
    from cluster.slurm import Request
    from studies.execution.submitting import submit_to_ray, submit_to_slurm
    from studies.spec.loading import load_study

    loaded = load_study(study, changes or ())
    request = Request(partition, account, nodes, time, gpus, cpus, tuple(sbatch or ()))
    flags = [flag for flag, given in (("--accept-stale", accept_stale), ("--recompute", recompute)) if given]
    if slurm:
        job = submit_to_slurm(loaded, store, flags, request)
    elif request != Request():
        raise InputError("--partition, --account, --nodes, --time, --gpus, --cpus and --sbatch need --slurm")
    elif address is None:
        raise InputError("give the cluster's dashboard with --address, or use --slurm")
    else:
        job = submit_to_ray(loaded, store, flags, address)
    if not detach:
        print(f"Submitted job {job.id}. Ctrl-C leaves it running.", file=sys.stderr)
        follow_to_the_end(job)
    if not slurm:
        _await_checks(job)
    print(job.id)


def logs(
    job: JobArgument,
    address: AddressOption = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
) -> None:
    """What a submitted job has printed."""
    found = _find(job, address)
    if follow:
        follow_to_the_end(found)
    print(found.output(), end="")


def stop(job: JobArgument, address: AddressOption = None) -> None:
    """Checkpoint a submitted job's runs and end it. Submitting the study again goes on from there."""
    found = _find(job, address)
    if found.exit_status() is not None:
        print(f"Job {job} had ended already.", file=sys.stderr)
        return
    found.stop()
    while found.exit_status() is None:
        time.sleep(POLL_SECONDS)
    print(f"Job {job} has stopped.", file=sys.stderr)


def _find(job: str, address: str | None) -> Job:
    if job.isdecimal():
        from cluster.slurm import find

        return find(job)
    if address is None:
        raise InputError("give the cluster's dashboard with --address")
    from cluster.ray_jobs import Dashboard, RayJob

    return RayJob(Dashboard(address), job)


def follow_to_the_end(job: Job) -> None:
    """Ends this command with the job's exit status."""
    try:
        for text in follow(job):
            print(text, end="", flush=True)
    except KeyboardInterrupt:
        print(f"\nJob {job.id} goes on; `ablata stop` ends it.", file=sys.stderr)
        raise typer.Exit(STOPPED) from None
    raise typer.Exit(job.exit_status() or 0)


def _await_checks(job: Job) -> None:
    """Nobody should learn the next morning that a node had no access to the store."""
    deadline = time.monotonic() + CHECK_SECONDS
    for text in follow(job):
        if STARTED in text:
            return
        if time.monotonic() > deadline:
            print("The job is still starting; `ablata logs` shows whether it does.", file=sys.stderr)
            return
    if status := job.exit_status():
        print(job.output(), end="", file=sys.stderr)
        raise typer.Exit(status)

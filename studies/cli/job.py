"""What a submitted job runs, from within its bundle: `run`, on the cluster around it."""

import argparse
import sys

from cluster.jobs import STOPPED
from cluster.slurm import note_exit
from cluster.work import ClusterError
from core.errors import InputError


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--store", required=True)
    parser.add_argument("--accept-stale", action="store_true")
    parser.add_argument("--recompute", action="store_true")
    parser.add_argument("--slurm", action="store_true")
    parser.add_argument("--doctor", action="store_true")
    options = parser.parse_args()
    status = _status_of(options)
    if options.slurm:
        note_exit(status)
    return status


def _status_of(options: argparse.Namespace) -> int:
    try:
        if options.doctor:
            from studies.cli.doctor import print_findings

            return print_findings(options.store, "auto")
        if options.slurm:
            return _on_slurm(options)
        return _run(options, "auto")
    except ModuleNotFoundError as error:
        print(
            f"error: the cluster's {sys.executable} lacks {error.name}, which Ablata needs", file=sys.stderr
        )
    except (InputError, ClusterError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return STOPPED
    return 2


def _run(options: argparse.Namespace, address: str) -> int:
    from studies.cli.run import compute
    from studies.execution.session import Session
    from studies.shipping.bundle import ShippedStudy
    from studies.store.store import Store

    return compute(
        Session(ShippedStudy.read(), Store(options.store), options.accept_stale, options.recompute), address
    )


def _on_slurm(options: argparse.Namespace) -> int:
    from cluster.allocation import TimeLimit, allocated_cluster

    limit, before, status = TimeLimit(), _saved(options.store), STOPPED
    try:
        with allocated_cluster() as address:
            status = _run(options, address)
    except (KeyboardInterrupt, SystemExit):
        pass  # Told to stop before any run had begun.
    if limit.is_near and status == STOPPED:
        if _saved(options.store) <= before:
            raise InputError("no run ended or checkpointed within the time limit, so the job isn't requeued")
        print("The time limit is near, so the job goes back into the queue.", file=sys.stderr)
        limit.requeue()
    return status


def _saved(store: str) -> set[str]:
    from studies.store.store import Store

    files = Store(store).disk
    return {*files.list("results"), *files.list("unfinished")}


if __name__ == "__main__":
    sys.exit(main())

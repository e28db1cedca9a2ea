"""`debug`: one run in the foreground."""

import sys
from typing import Annotated

import typer

from cluster.machine import refuse_unsupported
from studies.cli.options import DEFAULT_STORE, SetOption, StoreOption, StudySource


def debug(
    study: StudySource,
    changes: SetOption = None,
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="By default the first.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="By default the first.")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Do one run in front of you, without Ray and without storing it. `breakpoint()` works."""
    refuse_unsupported()
    from studies.execution.debugging import Debugger
    from studies.spec.loading import load_study
    from studies.store.store import Store

    debugger = Debugger(load_study(study, changes or ()), Store(store), arm, seed)
    with debugger.ready():
        for task in debugger.tasks:
            print(f"Running {task.title}", file=sys.stderr, flush=True)
            record = debugger.run(task)
            if record.status != "done":
                print(f"{task.title} failed: {record.error}", file=sys.stderr)
                raise typer.Exit(1)
            metrics = ", ".join(f"{name} {value:.6g}" for name, value in record.metrics.items())
            print(f"{task.title} is done: {metrics or 'no metrics'}", file=sys.stderr)

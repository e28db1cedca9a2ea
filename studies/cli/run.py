"""`run`: compute what is missing, and print the table."""

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from studies.cli.lean import lean
from studies.cli.options import (
    DEFAULT_STORE,
    AcceptStaleOption,
    RecomputeOption,
    SetOption,
    StoreOption,
    StudySource,
)

if TYPE_CHECKING:
    from studies.execution.session import Session


def run(
    study: StudySource,
    changes: SetOption = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Use this Ray cluster instead of a local one.")
    ] = None,
    accept_stale: AcceptStaleOption = False,
    recompute: RecomputeOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Compute what the store lacks of a study, then print its table."""
    with lean():
        from studies.execution.session import Session
        from studies.spec.loading import load_study
        from studies.store.store import Store

        loaded, opened = load_study(study, changes or ()), Store(store)
        session = Session(loaded, opened, accept_stale, recompute)
    raise typer.Exit(compute(session, address))


def compute(session: "Session", address: str | None) -> int:
    """Gives the exit status."""
    with contextlib.nullcontext() if session.has_work else lean():
        from studies.cli.table import print_table

        summary = session.run(address)
        print(summary, file=sys.stderr)
        if not summary.interrupted and (summary.computed or summary.reused or summary.diverged):
            print_table(session.plan.store, session.plan.study.spec.name)
    return 130 if summary.interrupted else 1 if summary.failed else 0

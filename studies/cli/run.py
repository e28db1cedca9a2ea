"""`run`: compute what is missing, and print the table."""

import sys
from typing import Annotated

import typer

from studies.cli.options import DEFAULT_STORE, AcceptStaleOption, SetOption, StoreOption, StudySource


def run(
    study: StudySource,
    changes: SetOption = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Use this Ray cluster instead of a local one.")
    ] = None,
    accept_stale: AcceptStaleOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Compute what the store lacks of a study, then print its table."""
    from studies.cli.table import print_table
    from studies.execution.session import Session
    from studies.spec.loading import load_study
    from studies.store.store import Store

    loaded, opened = load_study(study, changes or ()), Store(store)
    summary = Session(loaded, opened, accept_stale).run(address)
    print(summary, file=sys.stderr)
    if summary.interrupted:
        raise typer.Exit(130)
    if summary.computed or summary.reused:
        print_table(opened, loaded.spec.name)
    raise typer.Exit(1 if summary.failed else 0)

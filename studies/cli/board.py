"""`board`: TensorBoard over the store."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from core.errors import InputError
from studies.cli.options import DEFAULT_STORE, StoreOption


def board(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="A study in the store. Without one, all of them.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 6006, or the next free one.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write the log folder there, and serve nothing."),
    ] = None,
    most_runs: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many TensorBoard's own tabs get. It slows with each.")
    ] = 1000,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Serve TensorBoard on loopback. It follows studies as they run, also those that start later."""
    from studies.board.mirror import Mirror
    from studies.board.server import serve
    from studies.store.store import Store

    opened = Store(store)
    try:
        if study is not None:
            opened.manifest(study)
        elif not opened.exists:
            raise InputError(f"there is no store at {opened.uri}")
    except InputError as error:
        if output is not None:
            raise
        print(f"Waiting, since {error}", file=sys.stderr)
    if output is None:
        serve(opened, study, port, most_runs)
    elif output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} is not an empty folder")
    else:
        Mirror(opened, study, output).refresh()

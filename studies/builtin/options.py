"""Options that the built-in workloads' commands share."""

from typing import Annotated

import typer

OptionalModel = Annotated[
    str | None,
    typer.Option("--model", metavar="M", help="STUDY[/ARM] in the store, or an exported folder."),
]

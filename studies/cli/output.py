"""The options that say which results are written, how and where."""

from pathlib import Path
from typing import Annotated

import typer

from studies.analysis.formats import Format

FormatOption = Annotated[
    Format | None, typer.Option("--format", help="How to write the rows.  [default: text]")
]
OutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write to a file, in the format of its suffix."),
]
MetricOption = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="Show this metric, or those that match 'test/*'; repeat to set an order.",
    ),
]
ArmOption = Annotated[
    list[str] | None,
    typer.Option("--arm", metavar="NAME", help="Show this arm, or those that match; repeat to set an order."),
]

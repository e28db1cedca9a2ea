"""The options that say how and where rows of results are written."""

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

"""`report`: a study as one HTML file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from studies.analysis import formats
from studies.cli.options import DEFAULT_STORE, StoredStudy, StoreOption
from studies.cli.output import MetricOption


def report(
    study: StoredStudy,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where to write it.")],
    metric: MetricOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a study's findings and plots as one page that works offline."""
    from studies.report.page import render
    from studies.store.store import Store

    formats.save(render(Store(store), study, metric or ()).encode(), output)
    print(f"Wrote {output}", file=sys.stderr)

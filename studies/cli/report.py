"""`report` and `plot`: a study as one HTML file, and one of its figures."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from core.errors import InputError
from studies.analysis import formats
from studies.cli.lean import lean
from studies.cli.options import DEFAULT_STORE, StoredStudy, StoreOption
from studies.cli.output import ArmOption, MetricOption


def report(
    study: StoredStudy,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where to write it.")],
    metric: MetricOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a study's findings and plots as one page that works offline."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"the report is HTML, so end its name in .html, not {output.name}; a browser prints it as PDF"
        )
    from studies.report.page import render
    from studies.store.store import Store

    formats.save(render(Store(store), study, metric or ()).encode(), output)
    print(f"Wrote {output}", file=sys.stderr)


@lean()
def plot(
    study: StoredStudy,
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help="differences, curves, sensitivity, heatmap or search.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .pdf, .svg or .png file.")
    ],
    metric: MetricOption = None,
    arm: ArmOption = None,
    setting: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="What `sensitivity` goes by; two for `heatmap`.")
    ] = None,
    width: Annotated[
        str, typer.Option(metavar="W", help="`column`, `page`, or a number of inches.")
    ] = "column",
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write one figure for a paper."""
    from studies.analysis.escaping import terminal
    from studies.analysis.scores import Selection
    from studies.report import figures
    from studies.store.store import Store

    figures.check_suffix(output)
    figure, notes = figures.plot(
        Store(store), study, kind, Selection(metric or (), arm or ()), setting or (), width
    )
    figures.save(figure, output)
    print(terminal(" ".join([f"Wrote {output}.", *notes])), file=sys.stderr)

"""`table`, `compare`, `effects` and `query`: questions about stored results."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from core.errors import InputError
from studies.analysis import formats
from studies.cli.lean import lean
from studies.cli.options import DEFAULT_STORE, StoredStudy, StoreOption
from studies.cli.output import ArmOption, FormatOption, MetricOption, OutputOption

if TYPE_CHECKING:
    from studies.store.store import Store

MOST_METRICS = 24
"""After a run, a longer table gives way to the primary metrics."""

TrialsOption = Annotated[bool, typer.Option("--trials", help="Show a search's trials and finalists too.")]


@lean()
def table(
    study: StoredStudy,
    metric: MetricOption = None,
    arm: ArmOption = None,
    trials: TrialsOption = False,
    transpose: Annotated[
        bool | None,
        typer.Option(
            help="One metric to a row. Text does so by itself when there are many.", show_default=False
        ),
    ] = None,
    spread: Annotated[
        formats.Spread,
        typer.Option(
            help="What follows the ±: the 95% interval, the standard deviation or error, or nothing."
        ),
    ] = formats.Spread.ci,
    ticks: Annotated[
        bool, typer.Option("--ticks", help="A column of ticks for each ablated component.")
    ] = False,
    difference: Annotated[
        bool, typer.Option("--difference", help="Each value's difference from the baseline, beside it.")
    ] = False,
    format: FormatOption = None,
    output: OutputOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Each arm's mean and 95% interval for each metric."""
    from studies.analysis import layout, scores
    from studies.store.store import Store

    if formats.resolve(format, output) != formats.Format.text:
        transpose = bool(transpose)
    selection = scores.Selection(metric or (), arm or (), trials)
    style = layout.Style(transpose, spread, ticks, difference)
    layout.table(scores.read(Store(store), study), selection, style).write(format, output)


def print_table(store: Store, study: str) -> None:
    from studies.analysis import layout, scores

    found = scores.read(store, study)
    brief = len(found.metrics) > MOST_METRICS and bool(found.primary)
    # A study that repeats a paper is shown in the shape of the paper's table.
    published = [name for row in found.manifest.published.values() for name in row if name in found.metrics]
    chosen = list(dict.fromkeys([*published, *found.primary])) if brief else []
    layout.table(found, scores.Selection(chosen), layout.Style(transpose=None)).write()
    if brief:
        kinds = "primary and the published" if published else "primary"
        print(f"These are the {kinds} metrics. `ablata table` shows all {len(found.metrics)}.")


@lean()
def compare(
    study: StoredStudy,
    metric: MetricOption = None,
    arm: ArmOption = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="ARM", help="Compare with this arm instead of the study's baseline.")
    ] = None,
    trials: TrialsOption = False,
    format: FormatOption = None,
    output: OutputOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Each arm against the baseline, paired by seed."""
    from studies.analysis import comparison, scores
    from studies.store.store import Store

    selection = scores.Selection(metric or (), arm or (), trials)
    comparison.compare(scores.read(Store(store), study), selection, baseline).write(format, output)


@lean()
def effects(
    study: StoredStudy,
    metric: MetricOption = None,
    format: FormatOption = None,
    output: OutputOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """What each setting and component of a study does."""
    from studies.analysis import designs, scores, searches
    from studies.analysis.effects import effects
    from studies.store.store import Store

    found = scores.read(Store(store), study)
    searched = searches.load(found.manifest)
    if not searched and not designs.contrasts(found.manifest):
        raise InputError(f"{study!r} has no grid, components or search; `ablata compare` compares its arms")
    effects(found, scores.Selection(metric or ()), searched).write(format, output)


@lean()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT, in DuckDB's dialect.")],
    format: FormatOption = None,
    output: OutputOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """SQL over runs, metrics, curves and each study's own view."""
    from studies.analysis.escaping import terminal
    from studies.analysis.query import query
    from studies.store.store import Store

    format, opened = formats.resolve(format, output), Store(store)
    formats.write(query(opened, sql), format, output)
    for manifest in map(opened.manifest, opened.studies()):
        if manifest.imported:
            print(terminal(f"{manifest.name} was imported from {manifest.imported}."), file=sys.stderr)

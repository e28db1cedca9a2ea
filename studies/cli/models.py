"""`export` and `evaluate`: trained models outside their study."""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import typer

from core.errors import InputError
from studies.cli.options import DEFAULT_STORE, ModelOption, StoreOption
from studies.cli.output import FormatOption


def export(
    model: Annotated[str, typer.Argument(metavar="STUDY[/ARM]", help="Without an arm, the baseline.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    seed: Annotated[int | None, typer.Option(help="By default the first that has finished.")] = None,
    training_state: Annotated[
        bool, typer.Option("--training-state", help="Include the optimiser's state.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a trained model to a folder: safetensors and settings for each stage."""
    from studies import models

    found = models.find(model, store, seed)
    models.export(found, output, training_state)
    print(
        f"Exported {found.origin['study']}/{found.origin['arm']}, seed {found.origin['seed']}.",
        file=sys.stderr,
    )


def evaluate(
    model: ModelOption,
    data: Annotated[Path, typer.Option(metavar="FILE", help="Sequences, or a table of integrands.")],
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each item's answer, in the format of the suffix."),
    ] = None,
    format: FormatOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Score a built-in workload's model on a file of your own."""
    import pyarrow as pa

    from studies import models
    from studies.analysis import formats
    from studies.workloads import is_registered, registered

    found = models.find(model, store)
    function = registered(found.workload).evaluate if is_registered(found.workload) else None
    if function is None:
        raise InputError(f"{model} is not a model of a built-in workload, or of another that scores files")
    evaluation = resolve_name(function)(found.stages, data)
    if predictions is not None:
        columns = dict.fromkeys(column for row in evaluation.predictions for column in row)
        rows = {column: [row.get(column) for row in evaluation.predictions] for column in columns}
        formats.write(pa.table(rows), None, predictions)
    scores = [{"metric": metric, "value": value, "n": n} for metric, value, n in evaluation.scores]
    formats.write(pa.Table.from_pylist(scores), format)

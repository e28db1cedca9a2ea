"""`import`, `rename` and `remove`: which studies the store has."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from studies.cli.lean import lean
from studies.cli.options import DEFAULT_STORE, StoredStudy, StoreOption


@lean()
def import_study(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            help="A CSV or Parquet file, a Ray Tune folder, an Optuna storage file, or TensorBoard logs.",
        ),
    ],
    name: Annotated[str, typer.Option("--name", metavar="N", help="What the study is to be called.")],
    arm: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column or setting that tells arms apart; repeat for more."),
    ] = None,
    seed: Annotated[str | None, typer.Option(metavar="COLUMN", help="The one that holds the seed.")] = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Take only this metric, or those that match; repeat for more."),
    ] = None,
    step: Annotated[str | None, typer.Option(metavar="COLUMN", help="The one that curves go by.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A key of a study file, as in metrics.loss=min."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Make a study of results that were computed elsewhere."""
    from studies.analysis.escaping import terminal
    from studies.importing.found import Choices
    from studies.importing.study import import_study
    from studies.store.store import Store

    choices = Choices(arm or (), seed, metric or (), step)
    for line in import_study(source, name, Store(store), choices, changes or ()):
        print(terminal(line), file=sys.stderr)


def rename(
    study: StoredStudy,
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Give a stored study another name."""
    from studies.spec.model import StudySpec
    from studies.spec.validation import validate
    from studies.store import editing
    from studies.store.store import Store

    validate(StudySpec, {"name": new, "workload": "any"})
    opened = Store(store)
    editing.rename(opened, study, new)
    file = opened.manifest(new).file
    print(f"Renamed to {new!r}." + (f" Give {file} that `name` too." if file else ""), file=sys.stderr)


def remove(study: StoredStudy, store: StoreOption = DEFAULT_STORE) -> None:
    """Take a study out of the store. Its results stay until `clean`."""
    from studies.store import editing
    from studies.store.store import Store

    editing.remove(Store(store), study)
    print(f"Removed {study!r}. Its results stay until `ablata clean`.", file=sys.stderr)

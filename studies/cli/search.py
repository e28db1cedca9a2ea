"""`best` and `journal`: a search's outcome, for use elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from studies.cli.options import DEFAULT_STORE, StoredStudy, StoreOption


def best(
    study: StoredStudy,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE.yaml")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """A search's best settings, as a study file to keep beside the original."""
    from studies.search.history import best_study
    from studies.spec import yaml
    from studies.store.store import Store

    text = yaml.dump(best_study(Store(store).manifest(study)))
    if output is None:
        print(text, end="")
    else:
        output.write_text(text, encoding="utf-8")


def journal(
    study: StoredStudy,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.log")],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """A search as an Optuna journal, which optuna-dashboard opens."""
    from studies.search.history import write_journal
    from studies.store.store import Store

    write_journal(Store(store).manifest(study), output)

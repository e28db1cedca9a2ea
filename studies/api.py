"""The Python interface."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core.errors import InputError
from studies.process.hooks.sitecustomize import NOTES
from studies.store.location import default_store

if TYPE_CHECKING:
    from studies.results import Results

__all__ = ["InputError", "RunsFailedError", "open", "run"]


class RunsFailedError(RuntimeError):
    """No run of a study has a result."""


def run(
    study: str | Path | Mapping[str, Any],
    store: str | Path | None = None,
    *,
    set: Iterable[str] = (),
    address: str | None = None,
    accept_stale: bool = False,
    recompute: bool = False,
) -> "Results":
    """Compute what the store lacks of a study: a file, a preset's name, or a dict of the file's keys.

    Failed runs are reported on standard error and counted in the results. If none has a result,
    it raises `RunsFailedError`. Bad input raises `InputError`.
    """
    from studies.execution.callables import with_names
    from studies.execution.session import Session
    from studies.results import Results
    from studies.spec.loading import load_study
    from studies.store.store import Store

    if NOTES in os.environ:
        raise InputError('workers import this file, so call `studies.run` under `if __name__ == "__main__":`')
    with with_names(study) as named:
        loaded, opened = load_study(named, set), Store(store or default_store())
        summary = Session(loaded, opened, accept_stale, recompute).run(address)
    if summary.failed and not (summary.computed or summary.reused or summary.interrupted):
        raise RunsFailedError(str(summary))
    print(summary, file=sys.stderr)
    if summary.interrupted:
        raise KeyboardInterrupt
    return Results(opened, loaded.spec.name)


def open(store: str | Path | None = None, study: str | None = None) -> "Results":
    """The results in a store, also while a study runs."""
    from studies.results import Results

    return Results(store or default_store(), study)

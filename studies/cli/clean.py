"""`clean`: remove the runs that no study uses any more."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from core.errors import InputError
from studies.cli.options import DEFAULT_STORE, StoreOption

if TYPE_CHECKING:
    from studies.store.store import Store


def clean(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be removed.")] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Show what no stored study and no running driver uses, and ask whether to remove it."""
    from rich.filesize import decimal

    from studies.analysis.escaping import terminal
    from studies.store import cleaning
    from studies.store.store import Store

    opened = Store(store)
    if not opened.exists:
        raise InputError(f"there is no store at {opened.uri}")
    waste = cleaning.find_waste(opened, _asked_for(opened))
    if not waste:
        print(
            "Nothing to remove"
            + (" while a search is running: it may use any run." if waste is None else ".")
        )
        return
    print(f"Unused in {opened.uri}:")
    for kind, count, size in cleaning.summary(waste):
        print(f"{count:>8}  {decimal(size):>9}  {terminal(kind)}", flush=True)
    if dry_run or not (yes or _agreed()):
        print("Nothing was removed.")
        return
    removed = cleaning.remove(opened, waste.keys())
    freed = decimal(sum(found.size for found in removed.values()))
    spared = len(waste) - len(removed)
    print(
        f"Removed {freed}." + (f" Runs that have come into use meanwhile stay: {spared}." if spared else "")
    )


def _asked_for(store: "Store") -> set[str]:
    """The stored runs that each study's file would use as it stands, whatever was run last."""
    from studies.execution.session import Session
    from studies.spec.loading import load_study
    from studies.store.cleaning import study_files

    runs: set[str] = set()
    for file in filter(os.path.isfile, sorted(study_files(store))):
        try:
            runs.update(Session(load_study(file), store).plan.tasks)
        except InputError as error:
            print(
                f"{file} keeps what it had when it was last run, since it can't be planned: {error}",
                file=sys.stderr,
            )
    return runs


def _agreed() -> bool:
    print("Remove these? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

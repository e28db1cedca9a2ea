"""`clean`: remove the runs that no study uses any more."""

import sys
from typing import Annotated

import typer

from core.errors import InputError
from studies.cli.options import DEFAULT_STORE, StoreOption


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
    waste = cleaning.find_waste(opened)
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


def _agreed() -> bool:
    print("Remove these? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

"""Who is at work on a store: each driver, and `clean`, keeps rewriting a file of its own.

Each announces itself first and then looks for the other, so that at least one of the two notices.
"""

import contextlib
import json
import threading
import time
from collections.abc import Collection, Iterator

from studies.store.files import Files, stamp

DRIVERS, CLEANERS = "present/drivers", "present/cleaners"
RENEW_SECONDS = 5.0
SILENT_SECONDS = 90.0
"""Whoever has been silent for longer counts as gone."""
USES = ".uses"


@contextlib.contextmanager
def present(files: Files, folder: str) -> Iterator[str]:
    """Gives the file's path."""
    sign, left = f"{folder}/{stamp()}", threading.Event()

    def renew() -> None:
        while not left.wait(RENEW_SECONDS):
            with contextlib.suppress(OSError):
                files.write(sign, b".")

    files.write(sign, b".")
    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield sign
    finally:
        left.set()
        thread.join()
        with contextlib.suppress(OSError):
            files.delete(sign)
            files.delete(sign + USES)


@contextlib.contextmanager
def driving(files: Files, run_ids: Collection[str] | None) -> Iterator[str]:
    """Keeps `clean` away from these runs; or from all, for a search, which can't know what it will use."""
    with present(files, DRIVERS) as sign:
        if run_ids is not None:
            files.write(sign + USES, json.dumps(list(run_ids)).encode())
        while signs(files, CLEANERS):
            time.sleep(1)
        yield sign


def signs(files: Files, folder: str) -> list[str]:
    return [
        f"{folder}/{name}"
        for name, entry in files.list(folder).items()
        if not name.endswith(USES) and files.age(entry) < SILENT_SECONDS
    ]


def runs_in_use(files: Files) -> set[str] | None:
    """By the drivers that are running. None where one of them may use any run."""
    used = set()
    for sign in signs(files, DRIVERS):
        try:
            used.update(json.loads(files.read(sign + USES)))
        except (FileNotFoundError, ValueError):
            return None
    return used


def forget_gone(files: Files) -> None:
    for folder in (DRIVERS, CLEANERS):
        listed, alive = files.list(folder), signs(files, folder)
        for path in (f"{folder}/{name}" for name in listed):
            if path.removesuffix(USES) not in alive:
                files.delete(path)

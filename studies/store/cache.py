"""This machine's copies of runs from a remote store. All of a node's workers share one download."""

import contextlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from studies.store.files import Files, copy_and_hash
from studies.store.records import SAVED, Record, copy_saved_files

KEPT_SECONDS = 3 * 24 * 3600
"""A copy that no process has asked for in this time makes room."""


def cached_copy(files: Files, record: Record) -> Path:
    cache = private_folder()
    target = cache / f"{record.run_id}.{record.attempt}"
    with _locked(cache, record.run_id):
        if not _is_whole(target, record):
            shutil.rmtree(target, ignore_errors=True)
            _drop_unused(cache)
            try:
                copy_saved_files(files, record, target)
            except BaseException:
                shutil.rmtree(target, ignore_errors=True)
                raise
        target.touch()
    return target


def private_folder() -> Path:
    """Anyone can make a folder of this name first, and could then swap the files in it."""
    folder = Path(tempfile.gettempdir()) / f"ablata-cache-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} isn't private to this user; remove it, or set TMPDIR")
    return folder


@contextlib.contextmanager
def _locked(cache: Path, run_id: str) -> Iterator[None]:
    import fcntl  # Here, so that Windows can still read a store's tables.

    # Runs share a few hundred locks, which then never have to be removed.
    with (cache / f"{run_id[:2]}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_whole(copy: Path, record: Record) -> bool:
    """A download may have been killed, or a run may have written where it should only read."""
    names = {path.relative_to(copy).as_posix() for path in copy.rglob("*") if path.is_file()}
    if names != set(record.saved_files):
        return False
    for name in names:
        with (copy / name).open("rb") as stream:
            if copy_and_hash(stream, None) != record.files[SAVED + name]:
                return False
    return True


def _drop_unused(cache: Path) -> None:
    for copy in cache.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if copy.is_dir() and time.time() - copy.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(copy, ignore_errors=True)

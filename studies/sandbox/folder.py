"""A run's working folder. Below `root` it has the study's full path, so that `..` leads where it should."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from studies.reads.contents import Reads
from studies.sandbox.observer import Observer

ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Folder:
    """Subclasses put the user's files into it."""

    def __init__(self, observer: Observer) -> None:
        self.observer, self.project, self.root = observer, observer.project, observer.root
        self.path = self.root + self.project.folder
        self.variables: dict[str, str] = {}
        """For the run's environment."""
        self.refused: list[str] = []
        """The user's files that the run tried to change, and that it couldn't have its own copy of."""
        self._copies: dict[str, tuple[int, int, int]] = {}
        for place in (self.path, *observer.upstream):
            Path(place).mkdir(parents=True, exist_ok=True)
        for shared in self.project.shared:
            target, link = Path(self.project.original(shared)), Path(self.root + shared)
            if not target.exists():
                target.mkdir(parents=True, exist_ok=True)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)

    def reads(self, notes: Path) -> Reads:
        raise NotImplementedError

    def make_real(self, path: str) -> None:
        """See to it that the worker finds at this path, and below it, what the run finds."""

    def restore(self, place: str) -> None:
        """A checkpoint's file is about to be put here."""
        Path(place).parent.mkdir(parents=True, exist_ok=True)
        Path(place).unlink(missing_ok=True)

    def written(self) -> Iterator[str]:
        """The places of the files that the run has made or changed."""
        waiting = [self.root]
        while waiting:
            for entry in os.scandir(waiting.pop()):
                if entry.is_dir(follow_symlinks=False):
                    if self.observer.counts(entry.path) and entry.name != "__pycache__":
                        waiting.append(entry.path)
                elif entry.is_file(follow_symlinks=False) and not self._is_untouched(entry):
                    yield entry.path

    def newly_written(self) -> list[str]:
        """At least the files that the run has begun to write since this was last asked."""
        own = [f"{top}/{name}" for top, _, names in os.walk(self.observer.own) for name in names]
        upstream = tuple(f"{place}/" for place in self.observer.upstream)
        with suppress(OSError):  # The run may be removing a folder.
            return [*self.written(), *(place for place in own if not place.startswith(upstream))]
        return []

    def _is_untouched(self, entry: os.DirEntry[str]) -> bool:
        return self._copies.get(entry.path) == _mark(entry.stat())

    def _copy(self, place: str) -> None:
        Path(place).unlink(missing_ok=True)
        try:
            shutil.copy2(self.observer.on_disk(place), place)
        except OSError:
            Path(place).unlink(missing_ok=True)
            raise
        self._copies[place] = _mark(Path(place).stat())


def _mark(info: os.stat_result) -> tuple[int, int, int]:
    return info.st_ino, info.st_size, info.st_mtime_ns


def is_environment(folder: str) -> bool:
    """A virtual environment works only where it was made."""
    return any(os.path.lexists(f"{folder}/{mark}") for mark in ENVIRONMENT_MARKS)

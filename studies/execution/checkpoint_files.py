"""The files that a script resumes from by itself, which a study names in `checkpoints`."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

QUIET_SECONDS = 0.3
"""A checkpoint may be several files, so they are taken once none has changed for this long."""
PATIENCE_SECONDS = 3.0
"""A script that saves all the time is never quiet."""


class CheckpointFiles:
    def __init__(self, patterns: Sequence[str], folders: Sequence[Path]) -> None:
        self._patterns, self._folders = patterns, folders
        self._saved = self._seen = self.marks()
        self._changed = self._first_changed = 0.0

    def _matches(self) -> set[Path]:
        return {path for top in self._folders for text in self._patterns for path in top.glob(text)}

    def marks(self) -> dict[str, tuple[int, int]]:
        """The size and time of each."""
        marks = {}
        with contextlib.suppress(OSError):  # The script may be replacing them.
            for found in self._matches():
                for path in found.rglob("*") if found.is_dir() else [found]:
                    if path.is_file():
                        info = path.stat()
                        marks[str(path)] = info.st_size, info.st_mtime_ns
        return marks

    def look(self) -> None:
        now, marks = time.monotonic(), self.marks()
        if not self._changed:
            self._changed = self._first_changed = now
        if marks != self._seen:
            self._first_changed = self._first_changed if self.are_new else now
            self._seen, self._changed = marks, now

    @property
    def are_new(self) -> bool:
        return self._seen != self._saved

    @property
    def are_quiet(self) -> bool:
        now = time.monotonic()
        return now - self._changed > QUIET_SECONDS or now - self._first_changed > PATIENCE_SECONDS

    def are_whole(self, pid: int) -> bool:
        """While the process and its children are held still: none of them is writing one."""
        try:
            process = psutil.Process(pid)
            opened = [
                file for one in (process, *process.children(recursive=True)) for file in one.open_files()
            ]
        except psutil.Error:
            return False
        written = {Path(file.path) for file in opened if getattr(file, "mode", "w") != "r"}
        matches = self._matches()
        return any(size for size, _ in self.marks().values()) and not any(
            matches & {path, *path.parents} for path in written
        )

    def note_saved(self) -> None:
        self._saved = self._seen = self.marks()

"""Follows the logs that a run writes: event files, Lightning's CSV, and our hooks' record of calls."""

import contextlib
import csv
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from studies.logs.dicts import numbers_of
from studies.logs.events import EventFile
from studies.logs.logbook import Kind, LogEntry, LogSource, Value, entry_of

PLACEHOLDER = ("hp_metric", -1.0)
"""Lightning logs this by itself."""
CLOCK_SLACK_SECONDS = 0.05
"""Files are dated by a coarser clock."""

Follower = Callable[[], Iterator[LogEntry]]


class LogFiles:
    def __init__(self, calls: Path, began: float) -> None:
        """What was logged before `began` has only been copied or restored here."""
        self._began = began
        self._followers: dict[str, Follower] = {str(calls): _Calls(calls).read}

    def notice(self, paths: Iterable[str], is_restored: bool = False) -> None:
        """Among the files that the run has written."""
        for path in (path for path in paths if path not in self._followers):
            folder, _, name = path.rpartition("/")
            if name == "metrics.csv":
                self._followers[path] = _LightningCsv(Path(path), self._began, is_restored).read
            elif ".tfevents." in name and not name.endswith(".profile-empty"):
                events = EventFile(path)
                self._followers[path] = lambda file=events, at=folder: self._scalars(file, at)  # type: ignore[misc]

    def read(self) -> Iterator[LogEntry]:
        for follower in self._followers.values():
            with contextlib.suppress(OSError):  # The run may remove or move its logs.
                yield from follower()

    def _scalars(self, file: EventFile, folder: str) -> Iterator[LogEntry]:
        source = LogSource(Kind.EVENTS, folder)
        for tag, step, value, time in file.read():
            if time >= self._began and (tag, value) != PLACEHOLDER:
                yield LogEntry(source, {tag: value}, step)


class _Calls:
    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0

    def read(self) -> Iterator[LogEntry]:
        for line in self._new_lines():
            library, values, step = json.loads(line)
            entry = entry_of(LogSource(Kind[library]), numbers_of(values))
            yield entry._replace(step=step) if isinstance(step, int | float) else entry

    def _new_lines(self) -> Iterator[bytes]:
        if self._path.stat().st_size > self._position:
            with self._path.open("rb") as stream:
                stream.seek(self._position)
                for line in (line for line in stream if line.endswith(b"\n")):
                    self._position += len(line)
                    yield line


class _LightningCsv:
    """Lightning writes the file anew, with a longer header, whenever a new name is logged."""

    def __init__(self, path: Path, began: float, is_restored: bool) -> None:
        self._path, self._began = path, began
        self._source = LogSource(Kind.CSV, str(path.parent))
        self._header, self._position, self._rows, self._rows_read = b"", 0, 0, 0
        if is_restored:
            self._rows_read = sum(1 for _ in self._new_rows())

    def read(self) -> Iterator[LogEntry]:
        if self._path.stat().st_mtime < self._began - CLOCK_SLACK_SECONDS:
            return
        for row in self._new_rows():
            # A column of words, such as a split's name, would make several curves of one name.
            with contextlib.suppress(ValueError):
                values: dict[str, Value] = {name: float(cell) for name, cell in row.items() if cell}
                if "step" in values:
                    yield entry_of(self._source, values)

    def _new_rows(self) -> Iterator[dict[str, str]]:
        with self._path.open("rb") as stream:
            header = stream.readline()
            if not header.endswith(b"\n"):
                return
            if header != self._header:
                self._header, self._position, self._rows = header, len(header), 0
            elif os.fstat(stream.fileno()).st_size < self._position:
                self._position, self._rows, self._rows_read = len(header), 0, 0  # A new logger began again.
            names = _cells(header)
            stream.seek(self._position)
            for line in (line for line in stream if line.endswith(b"\n")):
                self._position += len(line)
                self._rows += 1
                if self._rows > self._rows_read:
                    self._rows_read = self._rows
                    yield dict(zip(names, _cells(line), strict=False))


def _cells(line: bytes) -> list[str]:
    with contextlib.suppress(csv.Error):
        return next(csv.reader([line.decode("utf-8-sig", errors="replace")]), [])
    return []

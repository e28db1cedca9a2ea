"""Follows a running process's output and log files, and passes their entries to its attempt."""

import time
from collections.abc import Callable, Iterable

from studies.execution.attempt import Attempt
from studies.logs.files import LogFiles
from studies.logs.logbook import Kind, LogEntry
from studies.logs.output import CHECKPOINT, OutputReader
from studies.logs.patterns import compiled
from studies.spec import keys


class Follower:
    def __init__(self, attempt: Attempt, on_checkpoint: Callable[[], None]) -> None:
        """Made after the attempt's files are restored, and before its process runs."""
        self._attempt, self._on_checkpoint = attempt, on_checkpoint
        task, self._folder = attempt.task, attempt.workspace.folder
        settings = {"seed": task.seed} | keys.flattened(task.stage.config)
        names = {key.rpartition(".")[2].replace("-", "_"): value for key, value in settings.items()}
        self._patterns = compiled(task.stage.read or ())
        self._output = OutputReader(self._patterns, names)
        self._files = LogFiles(attempt.workspace.calls, time.time())
        self._files.notice(map(str, attempt.restored), is_restored=True)

    def read_output(self, data: bytes) -> None:
        self._take(self._output.feed(data))

    def read_files(self) -> None:
        self._files.notice(self._folder.newly_written())
        self._take(self._files.read())

    def finish(self) -> None:
        self._take(self._output.feed(b"", is_last=True))
        self.read_files()
        for pattern in self._patterns:
            if doubt := pattern.doubt:
                self._attempt.warn(doubt)

    def _take(self, entries: Iterable[LogEntry]) -> None:
        for entry in entries:
            if entry.source.kind is not Kind.DICTS or CHECKPOINT not in entry.values:
                self._attempt.take(entry)
                continue
            values = dict(entry.values)
            is_asked_for = values.pop(CHECKPOINT)
            self._attempt.take(entry._replace(values=values))
            if is_asked_for:
                self._on_checkpoint()

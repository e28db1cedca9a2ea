"""Takes the runs of one assignment through their process."""

import contextlib
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from studies.execution.assignment import Assignment, Outcome
from studies.execution.attempt import Attempt
from studies.execution.checkpoint_files import CheckpointFiles
from studies.execution.crashes import describe_end
from studies.execution.following import Follower
from studies.execution.launching import launch_of
from studies.execution.parents import Parent
from studies.execution.process import Process
from studies.process.launch import SHOW_STACKS
from studies.process.preloading import Import
from studies.process.run import Interruption
from studies.process.values import Values

EXIT_SECONDS = 30.0
"""For what a function leaves running once it has returned, such as an upload."""
STACK_SECONDS = 0.2


class Conductor:
    def __init__(self, assignment: Assignment, attempts: Sequence[Attempt], parent: Parent) -> None:
        self.must_start_cold = False
        self.imports: list[Import] = []
        self.gpu_share = 0.0
        self._assignment, self._attempts = assignment, {attempt.task.run_id: attempt for attempt in attempts}
        self._first, self._workspace = attempts[0], attempts[0].workspace
        self._stage = self._first.task.stage
        self._follower: Follower | None = None
        self._checkpoint_files: CheckpointFiles | None = None
        self._began = time.monotonic()
        self._has_timed_out = self._is_ending = False
        observer = self._workspace.observer
        observer.libraries.update(parent.libraries)
        self._process = Process(parent, observer, self._workspace.output, assignment.is_in_foreground)
        self._workspace.folder = self._process.folder

    def conduct(self) -> None:
        """Afterwards each attempt has ended, unless the process must start again."""
        first, stage = self._first, self._stage
        with contextlib.closing(self._process):
            for attempt in self._attempts.values():
                attempt.resume()
            if stage.read is not None:
                self._follower = Follower(first, self._checkpoint_as_printed)
            if stage.checkpoints:
                self._checkpoint_files = CheckpointFiles(
                    stage.checkpoints, [Path(self._process.folder.path), first.dir]
                )
            status = self._process.run(launch_of(self._assignment, list(self._attempts.values())), self)
        if self._follower:
            self._follower.finish()
        if self._checkpoint_files and not status and not self._checkpoint_files.marks():
            first.warn(f"checkpoints: a run has ended with no file like {', '.join(stage.checkpoints)}")
        self._workspace.has_ended = True
        for attempt in (attempt for attempt in self._attempts.values() if not attempt.has_ended):
            self._end(attempt, status)

    def _end(self, attempt: Attempt, status: int) -> None:
        """Where no function has told how it ended."""
        if (
            attempt.is_past_stop
            or attempt.is_interrupted
            or (attempt.command and not status and not self._has_timed_out)
        ):
            attempt.end(None, None)
        elif status == -signal.SIGTERM and not self._has_timed_out:
            # As from a node that is being taken away.
            attempt.outcome = Outcome(attempt.task.run_id, lost="its process was told to end")
        else:
            program = attempt.command[0] if attempt.command else "its process"
            error = describe_end(program, status, self._workspace.last_output())
            attempt.end(None, self._timed_out(error) if self._has_timed_out else error)

    def _timed_out(self, error: str) -> str:
        _, _, details = error.partition("\n")
        return f"it ran for longer than its `timeout` of {self._stage.timeout:g} s\n{details}"

    def on_message(self, kind: str, *arguments: Any) -> Any:
        if kind == "run":
            run_id, request, *rest = arguments
            if request == "checkpoint":
                self._catch_up()
            try:
                return True, getattr(self._attempts[run_id], request)(*rest)
            except Interruption:
                return False, None
        if kind == "ended":
            self._on_end(*arguments)
        elif kind == "imported":
            self.imports, self._first.torch_seed = arguments
        elif kind == "start_cold":
            self.must_start_cold = True
        return None

    def _on_end(
        self, run_id: str, values: Values | None, error: str | None, gpu: str | None, share: float
    ) -> None:
        attempt = self._attempts[run_id]
        attempt.hardware, self.gpu_share = gpu or attempt.hardware, share
        self._catch_up()
        if self._has_timed_out:
            values, error = None, self._timed_out(error or "")
        # Our own signal may be what it has raised on.
        attempt.end(values, None if attempt.is_past_stop and self._is_ending else error)
        if all(other.has_ended for other in self._attempts.values()):
            self._process.end_within(EXIT_SECONDS)  # It is stored then, when its files are closed.
        else:
            with contextlib.suppress(OSError):
                attempt.store()

    def on_output(self, data: bytes) -> None:
        if self._follower:
            self._follower.read_output(data)
            self._end_if_due()

    def on_tick(self) -> None:
        timeout = self._stage.timeout
        if timeout and time.monotonic() - self._began > timeout and not self._is_over:
            self._has_timed_out = True
            self._process.signal(SHOW_STACKS)
            time.sleep(STACK_SECONDS)
            self._terminate()
        if self._follower:
            self._follower.read_files()
        if self._checkpoint_files and not self._is_over:
            self._save_checkpoint_files(self._checkpoint_files)
        self._end_if_due()

    @property
    def _is_over(self) -> bool:
        has_ended = all(attempt.has_ended for attempt in self._attempts.values())
        return self._is_ending or has_ended or self._process.status is not None

    def _terminate(self) -> None:
        self._is_ending = True
        self._process.terminate()

    def _catch_up(self) -> None:
        """With all that it has printed and logged by now."""
        self._process.read_output(self)
        if self._follower:
            self._follower.read_files()

    def _end_if_due(self) -> None:
        """For a run that logs on, and can't be answered as a call of `run.log` can."""
        first = self._first
        if self._is_over:
            return
        if first.is_past_stop:
            self._terminate()
        elif first.must_be_interrupted and not self._checkpoint_files:
            first.is_interrupted = True
            self._terminate()

    def _checkpoint_as_printed(self) -> None:
        """It is held still, so that its files don't change while they are copied."""
        if not self._is_ending:
            with self._process.held_still():
                self._checkpoint()

    def _checkpoint(self) -> None:
        try:
            self._first.checkpoint()
        except Interruption:
            self._terminate()

    def _save_checkpoint_files(self, files: CheckpointFiles) -> None:
        first = self._first
        must_end = first.stop_requested or first.must_be_interrupted
        if not must_end and not first.checkpoint_is_due:
            return
        files.look()
        if files.are_new and files.are_quiet:
            with self._process.held_still():
                if files.are_whole(self._process.pid):
                    self._catch_up()
                    files.note_saved()
                    self._checkpoint()
        elif must_end and not files.are_new and files.are_quiet:
            first.is_interrupted = True
            self._terminate()

"""One attempt at a run, in a worker: the `Run` that a training function is handed."""

import math
import operator
import os
import platform
import shutil
import threading
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from studies.execution.job import Job, Outcome
from studies.execution.values import as_numbers
from studies.plan.plan import Task
from studies.plan.provenance import library_versions
from studies.store import records
from studies.store.files import DamagedFileError
from studies.store.records import Point, Record
from studies.store.running import Heartbeat, heartbeat_path, write_heartbeat
from studies.store.store import Store

CHECKPOINT_SECONDS = "ABLATA_CHECKPOINT_SECONDS"
MOST_TIME_SAVING = 0.05
"""Checkpoints that take long are asked for less often."""


class Interruption(BaseException):
    """Ends a run from within its own call. Not an `Exception`, so that `except Exception` lets it by."""


class Paused(Interruption):
    pass


class Stopped(Interruption):
    pass


class Attempt:
    def __init__(self, job: Job, task: Task, store: Store, scratch: Path, device: str) -> None:
        self.task, self.seed, self.device, self.threads = task, task.seed, device, job.threads
        self.dir = scratch / task.run_id
        self.dir.mkdir()
        self.inputs: dict[str, Path] = {}
        self.upstream: Path | None = None
        self.output: Path | None = None
        self.hardware = device
        self.late_sources: dict[str, str] = {}
        self.warnings: list[str] = []
        self.stop_requested = False
        self._store, self._driver, self._pause = store, job.driver, job.pauses.get(task.run_id)
        self._points: dict[tuple[int, str], float] = {}
        self._paused_at: int | None = None
        self._last_chance: int | None = None
        self._fraction: float | None = None
        self._unfinished: list[Record] = []
        self._can_checkpoint = self._missed_checkpoint = False
        self._started = time.monotonic()
        self._interval = float(os.environ.get(CHECKPOINT_SECONDS, 30))
        self._checkpoint_due = self._started + self._interval
        self._beat_lock, self._has_beaten, self._ended = threading.Lock(), False, False

    def resume(self) -> None:
        """Go on from the newest checkpoint that is whole."""
        self._unfinished = self._store.unfinished(self.task.run_id)
        for record in (record for record in self._unfinished if record.status == "checkpoint"):
            try:
                records.copy_saved_files(self._store.disk, record, self.dir)
                points = records.read_points(self._store.disk, record)
                output = records.read_file(self._store.disk, record, "output.log")
            except DamagedFileError as error:
                self.warnings.append(f"a damaged checkpoint of {self.task.title} was passed over: {error}")
                shutil.rmtree(self.dir)
                self.dir.mkdir()
                continue
            self._points = {(step, name): value for step, name, value in points}
            self._started -= record.seconds
            self._can_checkpoint = True
            if self.output is not None:
                self.output.write_bytes(output)
            return

    @property
    def wants_checkpoint(self) -> bool:
        self._can_checkpoint = True
        return self.stop_requested or self._paused_at is not None or time.monotonic() > self._checkpoint_due

    def log(self, step: int, /, **values: Any) -> None:
        step, numbers = operator.index(step), as_numbers(values)
        # A run that checkpoints after it logs is ended there, and so loses nothing.
        if self._paused_at is not None and step > self._paused_at:
            raise Paused
        if self.stop_requested and not self._can_checkpoint:
            # One more step, in which a run that has only just begun can show that it checkpoints.
            if self._last_chance is not None and step != self._last_chance:
                raise Stopped
            self._last_chance = step
        # By step and name, so that a step that is done again replaces its earlier point.
        self._points.update({(step, name): value for name, value in numbers.items()})
        if self._pause and self._pause.metric in numbers and step >= self._pause.step and self._fraction != 1:
            self._paused_at = step

    def progress(self, done: int, total: int) -> None:
        self._fraction = done / total if total else None

    def checkpoint(self) -> None:
        began, self._can_checkpoint = time.monotonic(), True
        try:
            self._save_unfinished("checkpoint")
        except OSError as error:
            # Not the function's fault, and the store may be back by the time that it ends.
            if not self._missed_checkpoint:
                self.warnings.append(f"a checkpoint of {self.task.title} couldn't be saved: {error}")
            self._missed_checkpoint = True
            if self._paused_at is not None:
                raise Paused from error
        now = time.monotonic()
        self._checkpoint_due = now + max(self._interval, (now - began) / MOST_TIME_SAVING)
        if self._paused_at is not None:
            raise Paused("with a checkpoint")
        if self.stop_requested:
            raise Stopped

    @property
    def points(self) -> list[Point]:
        return sorted((step, name, value) for (step, name), value in self._points.copy().items())

    def beat(self) -> None:
        """Called from another thread."""
        with self._beat_lock:
            if not self._ended:
                self._has_beaten = True
                beat = Heartbeat(run_id=self.task.run_id, fraction=self._fraction, **self._whereabouts())
                write_heartbeat(self._store.disk, self._driver, beat, self.points)

    def end(self, result: Any) -> Outcome:
        """Store what the function returned or raised."""
        try:
            return self._outcome(result)
        finally:
            self.abandon()

    def abandon(self) -> None:
        with self._beat_lock:
            self._ended = True
        if self._has_beaten:
            self._store.disk.delete(heartbeat_path(self.task.run_id, self._driver))

    def _outcome(self, result: Any) -> Outcome:
        run_id = self.task.run_id
        if isinstance(result, Stopped):
            return Outcome(run_id, "stopped")
        if isinstance(result, Paused):
            if not result.args:
                self._save_unfinished("paused")
            return Outcome(run_id, "paused")
        if isinstance(result, BaseException):
            return self._failure(describe(result))
        try:
            metrics = self._final_metrics(result)
        except TypeError as error:
            return self._failure(str(error))
        for name, value in metrics.items():
            if not math.isfinite(value):
                return self._failure(f"the metric {name} is {'NaN' if math.isnan(value) else 'infinite'}")
        record = self._write("done", metrics=metrics, folder=self.dir)
        if self._unfinished:
            self._store.disk.delete_folder(f"unfinished/{run_id}")
        return Outcome(run_id, "done", record, metrics)

    def _final_metrics(self, result: Any) -> dict[str, float]:
        if result is None:
            return {name: value for _, name, value in self.points}
        if not isinstance(result, Mapping):
            raise TypeError(f"the function should return a dict of metrics, not {result!r:.60}")
        return as_numbers(result)

    def _failure(self, error: str) -> Outcome:
        return Outcome(self.task.run_id, "failed", self._write("failed", error=error))

    def _save_unfinished(self, status: str) -> None:
        """A checkpoint replaces all before it; a pause only the pauses."""
        record = self._write(status, folder=self.dir if status == "checkpoint" else None)
        outdated = [old for old in self._unfinished if status == "checkpoint" or old.status == status]
        self._unfinished = [record, *(old for old in self._unfinished if old not in outdated)]
        for old in outdated:
            records.delete_record(self._store.disk, old)

    def _write(self, status: Any, error: str | None = None, **content: Any) -> Record:
        record = Record(
            run_id=self.task.run_id,
            status=status,
            error=error,
            versions=library_versions(),
            late_sources=self.late_sources,
            **self._whereabouts(),
        )
        return records.write_record(
            self._store.disk, record, points=self.points, output=self.output, **content
        )

    def _whereabouts(self) -> dict[str, Any]:
        return {"seconds": time.monotonic() - self._started, "device": self.hardware, "node": platform.node()}


def describe(error: BaseException) -> str:
    """The cause in one line, and then the traceback from where the workload's own code begins."""
    frames = error.__traceback__
    ours = (str(Path(__file__).parent), "<frozen importlib")
    while frames is not None and frames.tb_frame.f_code.co_filename.startswith(ours):
        frames = frames.tb_next
    text = f"{type(error).__name__}: {error}"
    if frames is not None:
        text = text.partition("\n")[0] + "\n" + "".join(traceback.format_exception(None, error, frames))
    return text.rstrip()[:20_000].encode(errors="replace").decode()

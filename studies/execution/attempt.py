"""One attempt at a run, in a worker: its curves, its checkpoints and its result."""

import contextlib
import math
import os
import platform
import shutil
import threading
import time
from pathlib import Path
from typing import Any

from studies.execution.assignment import Assignment, Outcome
from studies.execution.saving import files_to_save
from studies.execution.workspace import Workspace
from studies.plan.plan import Task
from studies.plan.staleness import UNRECORDED
from studies.plan.versions import THREADS, UNCHECKED
from studies.process.run import Interruption
from studies.process.values import Values
from studies.reads.digests import digest
from studies.spec.secrets import without_secrets
from studies.store import divergence, records
from studies.store.files import DamagedFileError
from studies.store.records import Point, Record
from studies.store.running import Heartbeat, heartbeat_path, write_heartbeat

CHECKPOINT_SECONDS = "ABLATA_CHECKPOINT_SECONDS"
CLOCK_SAMPLES = 24
MOST_TIME_SAVING = 0.05
"""Checkpoints that take long are asked for less often."""


class Attempt:
    """`log`, `checkpoint` and their kin answer the `Run` in the run's process, and raise to end it."""

    def __init__(self, assignment: Assignment, task: Task, workspace: Workspace) -> None:
        self.task, self.workspace, self._assignment = task, workspace, assignment
        self.dir = Path(workspace.observer.own, task.run_id)
        self.dir.mkdir(parents=True)
        self.inputs: dict[str, str] = {}
        self.upstream: str | None = None
        self.command: list[str] = []
        self.hardware = "cuda" if assignment.size.gpus and not task.stage.pack else "cpu"
        self.stop_requested = self.is_interrupted = False
        self.outcome: Outcome | None = None
        self._store, self._pause = workspace.store, assignment.pauses.get(task.run_id)
        self._warnings: dict[str, None] = {}
        self._reads: dict[str, None] = {}
        self._versions: dict[str, str] = {}
        self._points: dict[tuple[int, str], float] = {}
        self._times: dict[int, float] = {}
        self._paused_at: int | None = None
        self._last_chance: int | None = None
        self._fraction: float | None = None
        self._unfinished: list[Record] = []
        self.can_checkpoint = self._has_saved_pause = False
        self._ending: tuple[Values | None, str | None] | None = None
        self._started, self._seconds = time.monotonic(), 0.0
        self._interval = float(os.environ.get(CHECKPOINT_SECONDS, 30))
        self._checkpoint_due = math.inf
        self._beat_lock, self._has_beaten, self._beats = threading.Lock(), False, True

    def prepare(self) -> None:
        """Sets `outcome` where there is nothing to compute, or nothing to compute it from."""
        task, store = self.task, self._store
        with contextlib.suppress(DamagedFileError):
            record = records.with_metrics(store.disk, store.finished(task.run_id))
            self.outcome = Outcome(task.run_id, record, was_stored=True)
            return
        for name, run_id in task.needs.items():
            try:
                self.upstream = self.inputs[name] = self.workspace.show(store.fetch(run_id))
                self._inherit(store.finished(run_id))
            except DamagedFileError as error:
                self.outcome = Outcome(task.run_id, lost=str(error), damaged=run_id)
                return
        for name, written in task.stage.files.items():
            self.inputs[name] = self.workspace.observer.root + self._assignment.data[written][1]

    def _inherit(self, record: Record) -> None:
        stand_ins = self._assignment.stand_ins.get(record.run_id, {})
        own = [UNRECORDED] if record.reads is None else record.reads
        self._reads |= dict.fromkeys(stand_ins.get(reads_id, reads_id) for reads_id in own)
        # What an accepted run was computed with isn't held against those that build on it.
        if record.run_id not in self._assignment.stand_ins:
            self._versions |= {
                name: version for name, version in record.versions.items() if name not in UNCHECKED
            }

    def resume(self) -> None:
        """Go on from the newest checkpoint that is whole."""
        disk, self._started = self._store.disk, time.monotonic()
        self._checkpoint_due = self._started + self._interval
        self._unfinished = self._store.unfinished(self.task.run_id)
        for record in (record for record in self._unfinished if record.status == "checkpoint"):
            try:
                records.copy_saved_files(disk, record, self.dir)
                points = records.read_points(disk, record)
                output = records.read_file(disk, record, "output.log")
            except DamagedFileError as error:
                self.warn(f"a damaged checkpoint of {self.task.title} was passed over: {error}")
                shutil.rmtree(self.dir)
                self.dir.mkdir()
                continue
            self.workspace.restore(self.dir, record.written)
            self._points = {(step, name): value for step, name, value in points}
            self._times = dict(record.clock)
            self._started -= record.seconds
            self.can_checkpoint = True
            self._inherit(record)
            self.workspace.output.write_bytes(output)
            return

    def warn(self, text: str) -> None:
        self._warnings[text] = None

    def wants_checkpoint(self) -> bool:
        self.can_checkpoint = True
        return self.stop_requested or self._paused_at is not None or time.monotonic() > self._checkpoint_due

    def log(self, step: int, values: Values, fraction: float | None = None) -> None:
        self._fraction, numbers = fraction, self._numbers(values)
        # A run that checkpoints after it logs is ended there, and so loses nothing.
        if self._paused_at is not None and step > self._paused_at:
            self._interrupt()
        if self.stop_requested and not self.can_checkpoint:
            # One more step, in which a run that has only just begun can show that it checkpoints.
            if self._last_chance is not None and step != self._last_chance:
                self._interrupt()
            self._last_chance = step
        # By step and name, so that a step that is done again replaces its earlier point.
        self._points.update({(step, name): value for name, value in numbers.items()})
        self._times[step] = round(time.time(), 3)
        if self._pause and self._pause.metric in numbers and step >= self._pause.step and self._fraction != 1:
            self._paused_at = step

    def progress(self, fraction: float | None) -> None:
        self._fraction = fraction

    def uses(self, versions: dict[str, str]) -> None:
        self._versions |= versions

    def checkpoint(self) -> None:
        began, self.can_checkpoint = time.monotonic(), True
        try:
            self._save_unfinished("checkpoint")
            self._has_saved_pause = self._paused_at is not None
        except OSError as error:
            # Not the function's fault, and the store may be back by the time that it ends.
            self.warn(f"a checkpoint of {self.task.title} couldn't be saved: {error.strerror or error}")
        now = time.monotonic()
        self._checkpoint_due = now + max(self._interval, (now - began) / MOST_TIME_SAVING)
        if self._paused_at is not None or self.stop_requested:
            self._interrupt()

    def _interrupt(self) -> None:
        self.is_interrupted = True
        raise Interruption

    def _numbers(self, values: Values) -> dict[str, float]:
        for name in (name for name, value in values.items() if isinstance(value, str)):
            self.warn(f"the metric {name!r} isn't one number, and is left out")
        return {name: value for name, value in values.items() if not isinstance(value, str)}

    @property
    def points(self) -> list[Point]:
        return sorted((step, name, value) for (step, name), value in self._points.copy().items())

    def heartbeat(self) -> Heartbeat:
        """Called from another thread."""
        output = without_secrets(self.workspace.last_output(), self.task.stage.config)
        return Heartbeat(
            run_id=self.task.run_id, fraction=self._fraction, output=output, **self._whereabouts()
        )

    def beat(self) -> None:
        """Called from another thread."""
        with self._beat_lock:
            if self._beats:
                self._has_beaten = True
                write_heartbeat(self._store.disk, self._assignment.driver, self.heartbeat(), self.points)

    @property
    def has_ended(self) -> bool:
        return self._ending is not None or self.outcome is not None

    def end(self, values: Values | None, error: str | None) -> None:
        """Note what the function returned or raised. Without values, each curve's last one counts."""
        self._ending, self._seconds = (values, error), time.monotonic() - self._started

    def store(self) -> Outcome:
        """It can be asked again after an `OSError`."""
        if self.outcome is None:
            self.outcome = Outcome(self.task.run_id, self._final_record())
        with self._beat_lock:
            self._beats = False
        if self._has_beaten:
            with contextlib.suppress(OSError):
                self._store.disk.delete(heartbeat_path(self.task.run_id, self._assignment.driver))
        return self.outcome._replace(warnings=tuple(self._warnings))

    def _final_record(self) -> Record | None:
        values, error = self._ending or (None, None)
        if self.is_interrupted:
            if self._paused_at is not None and not self._has_saved_pause:
                self._save_unfinished("paused")
            return self._unfinished[0] if self._paused_at is not None else None
        values = {name: value for _, name, value in self.points} if values is None else values
        error = self.workspace.fault(error and divergence.marked(error)) or self._bad_value(values)
        if error:
            bad = [
                name
                for name, value in values.items()
                if isinstance(value, float) and not math.isfinite(value)
            ]
            return self._write("failed", error=without_secrets(error, self.task.stage.config), not_finite=bad)
        metrics = {name: value for name, value in self._numbers(values).items() if math.isfinite(value)}
        for name in (
            name for name, value in values.items() if isinstance(value, float) and name not in metrics
        ):
            self.warn(f"the metric {name!r} is NaN or infinite in some runs, and is left out of them")
        record = self._write("done", metrics=metrics)
        if self._unfinished:
            with contextlib.suppress(OSError):
                self._store.disk.delete_folder(f"unfinished/{self.task.run_id}")
        return record

    def _bad_value(self, values: Values) -> str | None:
        decisive = self._assignment.decisive
        for name, value in values.items():
            if not divergence.decides(name, decisive):
                continue
            if isinstance(value, str):
                if decisive or all(isinstance(other, str) for other in values.values()):
                    return f"the metric {name!r} should be one number, not {value}"
            elif not math.isfinite(value):
                return (
                    f"{divergence.DIVERGED}the metric {name} is {'NaN' if math.isnan(value) else 'infinite'}"
                )
        return None

    def _save_unfinished(self, status: str) -> None:
        """A checkpoint replaces all before it; a pause only the pauses."""
        record = self._write(status)
        outdated = [old for old in self._unfinished if status == "checkpoint" or old.status == status]
        self._unfinished = [record, *(old for old in self._unfinished if old not in outdated)]
        for old in outdated:
            records.delete_record(self._store.disk, old)

    def _write(self, status: Any, **fields: Any) -> Record:
        task, workspace, run_id = self.task, self.workspace, self.task.run_id
        saved = files_to_save(self.dir, workspace.folder) if status != "paused" else None
        for refusal in saved.refused if saved else ():
            self.warn(f"a file of the stage {task.stage.shown_as} isn't saved: {refusal}")
        reads = list(self._reads | {workspace.store_reads(): None})
        for name in workspace.read_and_overwritten(saved.written.values() if saved else ()):
            self.warn(
                f"runs read {name} from the study's folder before they write their own; is it left over?"
            )
        rival = self._store.result(run_id) if status == "done" else None
        if rival and rival.status == "done" and rival.reads != reads:
            run_id = digest([run_id, reads])  # Another driver's, from other code. Readers take only one.
        versions = self._versions | workspace.versions()
        if task.stage.kind == "train" and not task.stage.resources:
            versions[THREADS] = str(self._assignment.threads)
        record = Record(
            run_id=run_id,
            status=status,
            recipe=task.recipe,
            reads=reads,
            versions=versions,
            written=saved.written if saved else {},
            **fields,
            **self._whereabouts(),
        )
        files = saved.files if saved else None
        return records.write_record(self._store.disk, record, self.points, files, workspace.output)

    def _whereabouts(self) -> dict[str, Any]:
        seconds = self._seconds or time.monotonic() - self._started
        times = sorted(self._times.copy().items())
        clock = times[: -1 : len(times) // CLOCK_SAMPLES + 1] + times[-1:]
        command = [without_secrets(word, self.task.stage.config) for word in self.command]
        return {"seconds": seconds, "device": self.hardware, "node": platform.node()} | {
            "clock": clock,
            "command": command,
        }

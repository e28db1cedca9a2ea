"""One attempt at a run, in a worker: its curves, its checkpoints and its result."""

import contextlib
import math
import os
import platform
import shlex
import shutil
import time
from pathlib import Path
from typing import Any

from core.errors import InputError
from studies.execution.assignment import Assignment, Outcome
from studies.execution.saving import files_to_save
from studies.execution.workspace import Workspace
from studies.logs.judging import Judgement, judge
from studies.logs.logbook import Kind, Logbook, LogEntry, LogSource
from studies.logs.output import RESUMED
from studies.plan.plan import Task
from studies.plan.staleness import UNRECORDED
from studies.plan.versions import THREADS, UNCHECKED
from studies.process.run import Interruption
from studies.process.values import VALUE, Values
from studies.reads.digests import digest
from studies.spec import keys
from studies.spec.secrets import scrub, without_secrets
from studies.store import divergence, records
from studies.store.files import DamagedFileError
from studies.store.records import PRUNED, Point, Record
from studies.store.running import Heartbeat

CHECKPOINT_SECONDS = "ABLATA_CHECKPOINT_SECONDS"
CLOCK_SAMPLES = 24
RUN = LogSource(Kind.RUN)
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
        self.restored: list[Path] = []
        self.torch_seed: int | None = None
        self.last_step = 0
        """Of `run.log`."""
        self.hardware = "cuda" if assignment.size.gpus and not task.stage.pack else "cpu"
        self.stop_requested = self.is_interrupted = False
        self.outcome: Outcome | None = None
        self._store, self._pause = workspace.store, assignment.pauses.get(task.run_id)
        self._warnings: dict[str, None] = {}
        self._reads: dict[str, None] = {}
        self._versions: dict[str, str] = {}
        self._logbook = Logbook(task.stage.stop)
        self._paused_at: tuple[LogSource, int] | None = None
        self.must_be_interrupted = False
        """It has logged on where it should have paused."""
        self._last_chances: dict[LogSource, int] = {}
        self._fraction: float | None = None
        self._unfinished: list[Record] = []
        self.can_checkpoint, self._has_saved_pause = bool(task.stage.checkpoints), False
        self._ending: tuple[Values | None, str | None] | None = None
        self._started, self._seconds = time.monotonic(), 0.0
        self._interval = float(os.environ.get(CHECKPOINT_SECONDS, 30))
        self._checkpoint_due = math.inf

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
                records.copy_output(disk, record, self.workspace.output)
            except DamagedFileError as error:
                self.warn(f"a damaged checkpoint of {self.task.title} was passed over: {error}")
                shutil.rmtree(self.dir)
                self.dir.mkdir()
                self.workspace.output.write_bytes(b"")
                continue
            self.restored = self.workspace.restore(self.dir, record.written)
            self._logbook.restore(record, points)
            highest = max((step for step, _, _ in points), default=0)
            self.last_step = highest if record.last_step is None else record.last_step
            self._started -= record.seconds
            self.can_checkpoint = True
            self._inherit(record)
            with self.workspace.output.open("ab") as output:
                output.write(RESUMED)
            return

    def warn(self, text: str) -> None:
        self._warnings[text] = None

    def wants_checkpoint(self) -> bool:
        self.can_checkpoint = True
        return self.stop_requested or self._paused_at is not None or self.checkpoint_is_due

    def log(self, step: int, values: Values, fraction: float | None = None) -> bool:
        """Gives whether the run has got as far as `stop` asks."""
        self._fraction = fraction
        # A run that checkpoints after it logs is ended there, and so loses nothing.
        if self._is_beyond_pause(RUN, step) or self._has_had_last_chance(RUN, step):
            self._interrupt()
        self.last_step = step
        self.take(LogEntry(RUN, self._numbers(values), step))
        if self.is_past_stop:
            raise Interruption
        return self._logbook.has_met_stop

    def take(self, entry: LogEntry) -> None:
        """From any source. All but `log` come a moment late, when the run may have gone further."""
        if (step := self._logbook.add(entry)) is None or not (self._pause or self.stop_requested):
            return
        if self._is_beyond_pause(entry.source, step) or self._has_had_last_chance(entry.source, step):
            self.must_be_interrupted = True
        curve = self._logbook.curve(self._pause.metric) if self._pause and not self._paused_at else None
        if self._pause and curve and curve.step >= self._pause.step and self._fraction != 1:
            self._paused_at = curve.source, curve.step

    def _is_beyond_pause(self, source: LogSource, step: int) -> bool:
        return self._paused_at is not None and self._paused_at[0] == source and step > self._paused_at[1]

    def _has_had_last_chance(self, source: LogSource, step: int) -> bool:
        """One more step, in which a run that has only just begun can show that it checkpoints."""
        if not self.stop_requested or self.can_checkpoint:
            return False
        return self._last_chances.setdefault(source, step) != step

    @property
    def is_past_stop(self) -> bool:
        return self._logbook.is_past_stop

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() > self._checkpoint_due

    def suggest(self, name: str, dimension: dict[str, Any]) -> tuple[Any, str | None]:
        """For an Optuna objective: a setting's value, or else why it has none."""
        stage = self.task.stage
        if (value := keys.lookup(stage.config, name)) is not keys.MISSING:
            return value, None
        if stage.trial is None:
            return None, f"the objective asks for {name!r}; give it in `config`, or add a `search`"
        try:
            return stage.trial.suggest(self._store.disk, name, dimension), None
        except (InputError, OSError) as error:
            return None, str(error)

    def should_prune(self) -> bool:
        trial, curve = self.task.stage.trial, self._logbook.curve(VALUE)
        return trial is not None and curve is not None and trial.should_prune(curve.points)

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

    def _hide(self, text: str) -> str:
        return without_secrets(text, self._settings)

    @property
    def _settings(self) -> list[Any]:
        return [self.task.stage.config, self.task.stage.command]

    def _numbers(self, values: Values) -> dict[str, float]:
        for name in (name for name, value in values.items() if isinstance(value, str)):
            self.warn(f"the metric {name!r} isn't one number, and is left out")
        return {name: value for name, value in values.items() if not isinstance(value, str)}

    @property
    def points(self) -> list[Point]:
        return self._logbook.points()

    def heartbeat(self) -> Heartbeat:
        """Called from another thread."""
        output = self._hide(self.workspace.last_output())
        return Heartbeat(
            run_id=self.task.run_id, fraction=self._fraction, output=output, **self._whereabouts()
        )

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
        return self.outcome._replace(warnings=tuple(self._warnings))

    def _final_record(self) -> Record | None:
        values, error = self._ending or (None, None)
        if self.is_interrupted:
            if self._paused_at is not None and not self._has_saved_pause:
                self._save_unfinished("paused")
            return self._unfinished[0] if self._paused_at is not None else None
        if error and error.partition(":")[0].endswith("TrialPruned"):
            return self._write("failed", error=PRUNED)
        if error := self.workspace.fault(error and divergence.marked(error)):
            if self.command:
                cause, _, details = error.partition("\n")
                error = "\n".join([cause, f"$ {shlex.join(self.command)}", details]).rstrip()
            return self._write("failed", error=self._hide(error))
        record = self._write(**self._judge(values).fields)
        if self._unfinished and record.status == "done":
            with contextlib.suppress(OSError):
                self._store.disk.delete_folder(f"unfinished/{self.task.run_id}")
        return record

    def _judge(self, returned: Values | None) -> Judgement:
        logbook, decisive = self._logbook, self._assignment.decisive
        values = logbook.results(returned)
        not_finite = [name for name, value in self._numbers(values).items() if not math.isfinite(value)]
        for name in logbook.incidental(returned).intersection(not_finite) if not decisive else ():
            del values[name]
        output = (
            self._hide(self.workspace.last_output()) if self.task.stage.must_report and not values else None
        )
        judgement = judge(values, decisive, output)
        for name in not_finite if judgement.error is None else ():
            self.warn(f"the metric {name!r} is NaN or infinite in some runs, and is left out of them")
        for warning in (*logbook.warnings, *logbook.disagreements()):
            self.warn(warning)
        return judgement

    def _save_unfinished(self, status: str) -> None:
        """A checkpoint replaces all before it; a pause only the pauses."""
        values = judge(self._logbook.results(), (), None).numbers
        record = self._write(status, values=values, offsets=self._logbook.offsets(), last_step=self.last_step)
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
        if (
            rival
            and rival.status == "done"
            and (rival.reads, rival.read) != (reads, list(task.stage.read or ()))
        ):
            # Another driver's, from other code or read in another way. Readers take only one.
            run_id = digest([run_id, reads, task.stage.read])
        versions = self._versions | workspace.versions()
        if task.stage.kind == "train" and not task.stage.resources:
            versions[THREADS] = str(self._assignment.threads)
        if task.stage.read:
            fields |= {"read": list(task.stage.read), "read_names": self._names_from_patterns()}
        scrub(workspace.output, self._settings)
        record = Record(
            run_id=run_id,
            status=status,
            recipe=task.recipe,
            reads=reads,
            versions=versions,
            torch_seed=self.torch_seed,
            written=saved.written if saved else {},
            **fields,
            **self._whereabouts(),
        )
        files = saved.files if saved else None
        return records.write_record(self._store.disk, record, self.points, files, workspace.output)

    def _names_from_patterns(self) -> list[str]:
        returned = self._ending[0] if self._ending else None
        return [name for name in self._logbook.from_patterns() if name not in (returned or ())]

    def _whereabouts(self) -> dict[str, Any]:
        seconds = self._seconds or time.monotonic() - self._started
        times = self._logbook.clock()
        clock = times[: -1 : len(times) // CLOCK_SAMPLES + 1] + times[-1:]
        command = [self._hide(word) for word in self.command]
        return {"seconds": seconds, "device": self.hardware, "node": platform.node()} | {
            "clock": clock,
            "command": command,
        }

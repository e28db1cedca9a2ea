"""Which runs wait, which are ready, and what has become of the others. Knows nothing of workers."""

import contextlib
import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from core.errors import InputError
from studies.plan.plan import Plan, Task
from studies.store.divergence import DIVERGED, has_diverged
from studies.store.files import DamagedFileError
from studies.store.records import Record, delete_record, with_metrics, write_record

log = logging.getLogger(__name__)

UPSTREAM = "it needs a run that failed, "
MOST_LOSSES = 4
"""A run that is lost this often, with no checkpoint in between, is the likely cause."""


class Pause(NamedTuple):
    """End the attempt once this curve has reached this step."""

    metric: str
    step: int


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.open: set[str] = set()
        """Runs that are waiting, ready or running."""
        self.ready: deque[Task] = deque()
        self.pauses: dict[str, Pause] = {}
        self.failed: dict[str, str] = {}
        """Errors, by run. A failure stored earlier is tried again, unless it is final."""
        self.computed: set[str] = set()
        self.listeners: list[Callable[[Task], None]] = []
        """Told of each run that leaves `open`."""
        self.waiting: dict[str, set[str]] = {}
        self.has_moved = False
        """A run has taken another id since the study was last published."""
        self._needed_by: dict[str, list[str]] = defaultdict(list)
        self._losses: Counter[tuple[str, str]] = Counter()
        """By run and the checkpoint that it started from."""

    def add(self, run_id: str, pause: Pause | None = None) -> None:
        """Compute a run and all that it needs, unless that has been seen to."""
        if run_id in self.open or run_id in self.failed or self.plan.done(run_id):
            return
        if record := self.plan.final_failure(run_id):
            self.failed[run_id] = record.error or ""
            return
        self.open.add(run_id)
        if pause is not None:
            self.pauses[run_id] = pause
        self.queue(run_id)

    def queue(self, run_id: str) -> None:
        task = self.plan.tasks[run_id]
        missing = {need for need in task.needs.values() if not self.plan.done(need)}
        for need in missing:
            self.add(need)
            self._needed_by[need].append(run_id)
        if failed := missing & self.failed.keys():
            self._fail_for(run_id, min(failed))
        elif missing:
            self.waiting[run_id] = missing
        else:
            self.ready.append(task)

    def settle(self, run_id: str, record: Record | None) -> None:
        """Take what an attempt has stored. It has nothing where it was stopped."""
        plan = self.plan
        if record is not None and record.run_id != run_id:
            record = self._rival_that_serves(run_id) or record
        if record is not None and (record.status != "failed" or record.is_final):
            task = plan.tasks[run_id]
            record = plan.as_read_now(record, task.stage, task.recipe)  # It may be another study's.
            plan.candidates.records[record.run_id] = record
            # Either way the result stays in the store, where a later plan may find that it serves.
            if change := plan.staleness.admit(record.reads or ()):
                self.fail(self.set_aside(run_id), f"{change} while the study was running; run it again")
                return
            try:
                plan.versions.check(record.versions)
            except InputError:
                self.set_aside(run_id)
                raise
            plan.versions.add(record)
            if record.run_id != run_id:
                run_id = self.set_aside(run_id, record.run_id)
        self._close(run_id, record if record is not None and record.has_ended else None)

    def _rival_that_serves(self, run_id: str) -> Record | None:
        """Another driver's result came first. It may differ only in what varies between nodes."""
        with contextlib.suppress(OSError, DamagedFileError):
            rival = with_metrics(self.plan.store.disk, self.plan.store.finished(run_id))
            return rival if self.plan.staleness.holds(run_id, rival.reads) else None
        return None

    def take_over(self, run_id: str, record: Record) -> None:
        """The run was done already: by another driver, or by a worker that died just after."""
        if self.plan.staleness.holds(run_id, record.reads) or record.run_id in self._lost():
            self.settle(run_id, record)
        else:
            self.queue(self.set_aside(run_id))

    def _lost(self) -> set[str]:
        return {run_id for run_id, _ in self._losses}

    def set_aside(self, old: str, new: str | None = None) -> str:
        """Give a run another id, which is returned."""
        new = new or self.plan.new_id(self.plan.tasks[old].recipe)
        dependants = self._needed_by[new] = self._needed_by.pop(old, [])
        self.plan.move(old, new, dependants)
        for waiting in (self.waiting[run_id] for run_id in dependants if run_id in self.waiting):
            waiting.discard(old)
            waiting.add(new)
        self.open.discard(old)
        self.open.add(new)
        if old in self.pauses:
            self.pauses[new] = self.pauses.pop(old)
        self.has_moved = True
        return new

    def lose(self, run_id: str, cause: str) -> None:
        checkpoint = ""
        with contextlib.suppress(OSError):
            checkpoint = "".join(record.attempt for record in self.plan.store.unfinished(run_id)[:1])
        self._losses[run_id, checkpoint] += 1
        if self._losses[run_id, checkpoint] < MOST_LOSSES:
            log.warning("%s was interrupted and is tried again: %s", self.plan.tasks[run_id].title, cause)
            self.queue(run_id)
        else:
            self.fail(run_id, f"its worker was lost {MOST_LOSSES} times, last because: {cause}")

    def discard(self, run_id: str, damage: str) -> None:
        if record := self.plan.done(run_id):
            log.warning("%s is damaged and is computed again: %s", self.plan.tasks[run_id].title, damage)
            delete_record(self.plan.store.disk, record)
            del self.plan.index.results[run_id]

    def _fail_for(self, run_id: str, need: str) -> None:
        cause = self.failed[need].partition("\n")[0]
        mark, cause = DIVERGED if has_diverged(cause) else "", cause.removeprefix(DIVERGED)
        if not cause.startswith(UPSTREAM):
            cause = f"{UPSTREAM}{self.plan.tasks[need].title}: {cause}"
        self.fail(run_id, mark + cause)

    def fail(self, run_id: str, error: str) -> None:
        if run_id in self.failed or self.plan.done(run_id):
            return
        record = self.plan.index.results.get(run_id)
        if record is None or record.error != error:
            record = Record(run_id=run_id, status="failed", error=error)
            # Other runs may be waiting for the store with their results, so the study goes on.
            with contextlib.suppress(OSError):
                record = write_record(self.plan.store.disk, record)
        self._close(run_id, record)

    def _close(self, run_id: str, record: Record | None) -> None:
        self.open.discard(run_id)
        self.pauses.pop(run_id, None)
        self.waiting.pop(run_id, None)
        if record is not None:
            if record.attempt:
                self.plan.index.results[run_id] = record
            if record.status == "failed":
                self.failed[run_id] = record.error or ""
            else:
                self.computed.add(run_id)
            self._release(run_id)
        for listener in self.listeners:
            listener(self.plan.tasks[run_id])

    def _release(self, need: str) -> None:
        for run_id in self._needed_by.pop(need, ()):
            if run_id not in self.waiting:
                continue
            self.waiting[run_id].discard(need)
            if need in self.failed:
                self._fail_for(run_id, need)
            elif not self.waiting[run_id]:
                del self.waiting[run_id]
                self.ready.append(self.plan.tasks[run_id])

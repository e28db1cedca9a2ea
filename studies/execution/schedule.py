"""Which runs wait, which are ready, and what has become of the others. Knows nothing of workers."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from studies.execution.job import Outcome, Pause
from studies.plan.plan import Plan, Task
from studies.store.index import Result
from studies.store.records import Record, delete_record, write_record

log = logging.getLogger(__name__)

UPSTREAM = "it needs a run that failed, "
MOST_LOSSES = 4
"""A run that takes its worker down this often is the likely cause."""


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.open: set[str] = set()
        """Runs that are waiting, ready or running."""
        self.ready: deque[Task] = deque()
        self.pauses: dict[str, Pause] = {}
        self.failed: dict[str, str] = {}
        """Errors, by run. A failure stored earlier isn't among them, so it is tried again."""
        self.computed: set[str] = set()
        self.listeners: list[Callable[[str], None]] = []
        """Told of each run that leaves `open`."""
        self.waiting: dict[str, set[str]] = {}
        self._needed_by: dict[str, list[str]] = defaultdict(list)
        self._losses: Counter[str] = Counter()

    def add(self, run_id: str, pause: Pause | None = None) -> None:
        """Compute a run and all that it needs, unless that has been seen to."""
        if run_id in self.open or run_id in self.failed or self.plan.done(run_id):
            return
        self.open.add(run_id)
        if pause is not None:
            self.pauses[run_id] = pause
        self._queue(run_id)

    def _queue(self, run_id: str) -> None:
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

    def settle(self, outcome: Outcome) -> None:
        run_id = outcome.run_id
        if outcome.status == "lost":
            self.lose(run_id, outcome.detail)
        elif outcome.status == "out of memory":
            self._queue(run_id)
        elif outcome.status == "damaged input":
            self._discard(*outcome.detail.split(" ", 1))
            self.lose(run_id, outcome.detail)
        else:
            self._close(run_id, outcome.record, outcome.metrics)

    def lose(self, run_id: str, cause: str) -> None:
        self._losses[run_id] += 1
        if self._losses[run_id] < MOST_LOSSES:
            log.warning("%s was interrupted and is tried again: %s", self.plan.tasks[run_id].title, cause)
            self._queue(run_id)
        else:
            self.fail(run_id, f"its worker was lost {MOST_LOSSES} times, last because: {cause}")

    def _discard(self, run_id: str, damage: str) -> None:
        if result := self.plan.done(run_id):
            log.warning("%s is damaged and is computed again: %s", self.plan.tasks[run_id].title, damage)
            delete_record(self.plan.store.disk, result.record)
            del self.plan.index.results[run_id]

    def _fail_for(self, run_id: str, need: str) -> None:
        cause = self.failed[need].partition("\n")[0]
        self.fail(
            run_id,
            cause if cause.startswith(UPSTREAM) else f"{UPSTREAM}{self.plan.tasks[need].title}: {cause}",
        )

    def fail(self, run_id: str, error: str) -> None:
        if run_id in self.failed or self.plan.done(run_id):
            return
        earlier = self.plan.index.results.get(run_id)
        record = Record(run_id=run_id, status="failed", error=error)
        said_before = earlier is not None and earlier.record.error == error
        self._close(
            run_id,
            earlier.record if earlier and said_before else write_record(self.plan.store.disk, record),
            {},
        )

    def _close(self, run_id: str, record: Record | None, metrics: dict[str, float]) -> None:
        self.open.discard(run_id)
        self.pauses.pop(run_id, None)
        self.waiting.pop(run_id, None)
        if record is not None:
            self.plan.index.results[run_id] = Result(record, metrics)
            if record.status == "failed":
                self.failed[run_id] = record.error or ""
            else:
                self.computed.add(run_id)
            self._release(run_id)
        for listener in self.listeners:
            listener(run_id)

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

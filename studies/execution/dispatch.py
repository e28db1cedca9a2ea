"""Hands the schedule's ready runs to the cluster's workers, in packs where they share a GPU."""

import contextlib
import functools
import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cluster.work import Demand, Resources
from core.training.settings import FAST_PATH_FAULT
from studies.execution.assignment import Assignment, Outcome
from studies.execution.beating import BUCKET_SECONDS
from studies.execution.downloads import Downloads
from studies.execution.placement import Placement
from studies.execution.second_tries import SecondTries
from studies.execution.worker import warm_up
from studies.plan.plan import Task
from studies.plan.schedule import Schedule
from studies.search.search import Search
from studies.shipping.bundle import Delivery
from studies.store.files import stamp
from studies.store.records import Record, delete_record
from studies.store.running import alive, heartbeat_path

log = logging.getLogger(__name__)

STOP_SECONDS = 20.0
"""How long runs get to reach their next checkpoint when the study is stopped."""
ECHO_SECONDS = 0.3
"""`timeout` signals a command and then its whole group, which is one request and not two."""
RECOUNT_SECONDS = 0.25
UNREACHED_SECONDS = 2 * BUCKET_SECONDS
"""How long a worker that the head has lost gets to show in the store that it lives."""


class Dispatcher:
    def __init__(
        self,
        schedule: Schedule,
        nodes: Sequence[Resources],
        delivery: Delivery,
        searches: Sequence[Search] = (),
        sign: str | None = None,
    ) -> None:
        self.driver = stamp()
        self.assignments: set[Assignment] = set()
        self.on_tick: list[Callable[[], None]] = []
        self._schedule, self._plan, self._searches = schedule, schedule.plan, deque(searches)
        self._delivery, self._sign = delivery, sign
        self._placement = Placement(self._plan, nodes)
        self._ready: dict[Resources, deque[Task]] = defaultdict(deque)
        self._tries = SecondTries()
        self._unreached: dict[Assignment, tuple[str, float]] = {}
        """Each with the cause, and when to look for its heartbeat next."""
        self._stop_by: float | None = None
        self._stop_said = False
        self.is_draining = False
        """No more runs start, and those under way go on to their end."""
        self._later: Counter[Resources] = Counter()
        self._counted = 0.0
        self._warned: set[str] = set()
        self._downloads = Downloads()
        for run_id in schedule.open:
            self._size(self._plan.tasks[run_id])

    def _size(self, task: Task) -> Resources:
        return self._placement.size(task.stage)

    def stop(self) -> None:
        """Safe to call from a signal handler. A second call gives the runs no more time."""
        now = time.monotonic()
        if self._stop_by is None:
            self._stop_by = now + STOP_SECONDS
        elif now > self._stop_by - STOP_SECONDS + ECHO_SECONDS:
            self._stop_by = now

    @property
    def stopping(self) -> bool:
        return self._stop_by is not None

    @property
    def finished(self) -> bool:
        if self._stop_by is not None:
            return not self.assignments or time.monotonic() >= self._stop_by
        if self.is_draining:
            return not self.assignments
        return not self._schedule.open and all(search.exhausted for search in self._searches)

    def tick(self, nodes: Sequence[Resources]) -> None:
        if self.stopping and not self._stop_said:
            self._stop_said = True
            log.warning("stopping at the next checkpoints, within %d s; Ctrl-C again ends now", STOP_SECONDS)
        self._give_up_the_silent()
        for action in self.on_tick:
            action()

    def demand(self) -> Mapping[Resources, Demand]:
        if self.stopping or self.is_draining:
            return {}
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._later = Counter(self._size(self._plan.tasks[run_id]) for run_id in self._schedule.waiting)
            self._counted = time.monotonic()
        ready = Counter({size: len(tasks) for size, tasks in self._sorted_ready().items()})
        later = self._later.copy()
        for search in self._searches:
            for task, now, afterwards in search.expected():
                ready[self._size(task)] += now
                later[self._size(task)] += afterwards
        return {size: Demand(ready[size], later[size]) for size in ready + later}

    def _sorted_ready(self) -> dict[Resources, deque[Task]]:
        while self._schedule.ready:
            task = self._schedule.ready.popleft()
            self._ready[self._size(task)].append(task)
        return self._ready

    def take(self, size: Resources, free_workers: int) -> Assignment | None:
        if self.stopping or self.is_draining:
            return None
        self._fill(size)
        ready = self._sorted_ready()[size]
        if not ready:
            return None
        tasks = [ready.popleft()]
        if _packs(tasks[0], size):
            # Packs of even size, and no larger than leaves work for each free worker.
            packs = max(free_workers, math.ceil((len(ready) + 1) / self._tries.pack_limit(tasks[0])))
            count = math.ceil((len(ready) + 1) / packs)
            while ready and ready[0].stage.pack == tasks[0].stage.pack:
                if len(tasks) >= min(count, self._tries.pack_limit(ready[0])):
                    break
                tasks.append(ready.popleft())
        assignment = self._assignment(size, tasks)
        self.assignments.add(assignment)
        return assignment

    def _assignment(self, size: Resources, tasks: Sequence[Task]) -> Assignment:
        plan, spec, pauses = self._plan, self._plan.study.spec, self._schedule.pauses
        data = {path: plan.data[path] for task in tasks for path in task.stage.files.values()}
        needs = {run_id for task in tasks for run_id in task.needs.values()}
        related = needs | {task.run_id for task in tasks}
        return Assignment(
            store=plan.store.uri,
            driver=self.driver,
            sign=self._sign,
            bundle=self._delivery.folder,
            size=size,
            threads=self._placement.threads(tasks[0].stage),
            tasks=tuple(tasks),
            needed=tuple(filter(None, map(plan.done, needs))),
            variables=self._tries.variables(tasks[0]),
            data={
                path: (file.anchor, self._delivery.places.get(path, file.path)) for path, file in data.items()
            },
            pauses={task.run_id: pauses[task.run_id] for task in tasks if task.run_id in pauses},
            stand_ins={
                run_id: plan.standing(plan.candidates.records[run_id])
                for run_id in related & plan.accepted_stale.keys()
            },
            decisive=(*spec.primary, *(spec.search.objective if spec.search else ())),
        )

    def _fill(self, size: Resources) -> None:
        """A search is asked as late as possible, when it knows most. Searches take turns."""
        refusals = 0
        while refusals < len(self._searches):
            ready = self._sorted_ready()[size]
            if ready and (not _packs(ready[0], size) or len(ready) >= self._tries.pack_limit(ready[0])):
                return
            self._searches.rotate(-1)
            try:
                refusals = 0 if self._searches[-1].supply() else refusals + 1
            except OSError as error:
                self._warn(f"the search waits for the store: {error.strerror or error}")
                return

    def warm_up(self, size: Resources) -> Callable[[], None]:
        stages = [
            task.stage
            for run_id in self._schedule.open
            if self._size(task := self._plan.tasks[run_id]) == size
        ]
        stages = [stage for stage in stages if stage.kind == "train"] or stages
        libraries = sorted({name for stage in stages for name in stage.libraries})
        return functools.partial(warm_up, self._placement.threads(stages[0]) if stages else 1, libraries)

    def complete(self, work: Any, outcomes: list[Outcome]) -> bool:
        if cause := outcomes[0].waiting:
            self._warn(f"finished runs wait with their results, since the store can't be written: {cause}")
            return False
        self.assignments.remove(work)
        share = outcomes[0].gpu_share / min(work.size.gpus or 1, 1) / len(outcomes)
        for task, outcome in zip(work.tasks, outcomes, strict=True):
            self._tries.measured(task, share)
            failure = outcome.record if outcome.record and outcome.record.status == "failed" else None
            if failure and _packs(task, work.size) and self._tries.grant(task, len(outcomes), failure):
                self._try_again(task, failure)
            else:
                self._settle(task, outcome)
        return True

    def _try_again(self, task: Task, failure: Record) -> None:
        with contextlib.suppress(OSError):
            delete_record(self._plan.store.disk, failure)
        self._say_fault(self._tries.plain.get(task.run_id))
        self._schedule.queue(task.run_id)

    def _say_fault(self, fault: str | None) -> None:
        """Once for the study, though its words may differ from run to run."""
        if fault and FAST_PATH_FAULT not in self._warned:
            self._warned.add(FAST_PATH_FAULT)
            log.warning("Runs go on without part of the GPU's fast path, and so more slowly: %s", fault)

    def _settle(self, task: Task, outcome: Outcome) -> None:
        schedule, record = self._schedule, outcome.record
        advice = self._downloads.advice(record, task.seed) if record else None
        for warning in filter(None, [*outcome.warnings, advice]):
            self._warn(warning)
        self._say_fault(record.versions.get(FAST_PATH_FAULT) if record else None)
        if outcome.lost is not None:
            if outcome.damaged is not None:
                schedule.discard(outcome.damaged, outcome.lost)
            if not self.stopping:
                schedule.lose(task.run_id, outcome.lost)
        elif record is not None and outcome.was_stored:
            schedule.take_over(task.run_id, record)
        else:
            schedule.settle(task.run_id, record)

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s", text)

    def give_back(self, work: Any, cause: str) -> None:
        self.assignments.remove(work)
        self._warn(f"a worker is left idle {cause}")
        for task in work.tasks:
            self._schedule.queue(task.run_id)

    def lose(self, work: Any, cause: str, may_go_on: bool = False) -> None:
        """A node that is cut off from the head may still reach the store, and finish its runs."""
        if may_go_on and self._sign is not None and not self.stopping:
            self._unreached[work] = cause, time.monotonic() + UNREACHED_SECONDS
            return
        self.assignments.remove(work)
        self._forget_heartbeat(work)
        for task in work.tasks if not self.stopping else ():
            if self._tries.needs_room(task, len(work.tasks), cause):
                self._schedule.queue(task.run_id)
            else:
                self._schedule.lose(task.run_id, cause)

    def _give_up_the_silent(self) -> None:
        now = time.monotonic()
        due = [work for work, (_, look) in self._unreached.items() if now > look or self.stopping]
        if not due:
            return
        try:
            beating = [] if self.stopping else list(alive(self._plan.store.disk))
        except OSError:
            beating = [self._heartbeat(work) for work in due]
        for work in due:
            cause, _ = self._unreached.pop(work)
            if self._heartbeat(work) in beating:
                self._unreached[work] = cause, now + BUCKET_SECONDS / 2
            else:
                self.lose(work, cause)

    def close(self) -> None:
        """Called once the workers have ended."""
        for assignment in self.assignments:
            self._forget_heartbeat(assignment)

    def _heartbeat(self, assignment: Assignment) -> str:
        return heartbeat_path(assignment.tasks[0].run_id, self.driver)

    def _forget_heartbeat(self, assignment: Assignment) -> None:
        with contextlib.suppress(OSError):
            self._plan.store.disk.delete(self._heartbeat(assignment))


def _packs(task: Task, size: Resources) -> bool:
    return bool(size.gpus and task.stage.pack)

"""Hands the schedule's ready runs to the cluster's workers, in packs where they share a GPU."""

import contextlib
import functools
import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from cluster.work import Demand, Resources, Work
from studies.execution.job import Job, Report, stop_request
from studies.execution.placement import Placement
from studies.execution.schedule import Schedule
from studies.execution.worker import warm_up
from studies.plan.plan import Task
from studies.shipping.site import Site
from studies.store.files import stamp
from studies.store.running import heartbeat_path

log = logging.getLogger(__name__)

LARGEST_PACK = 8
"""Eight streams fill a GPU even with the smallest models."""
USABLE_GPU_MEMORY = 0.8
STOP_SECONDS = 20.0
"""How long runs get to reach their next checkpoint when the study is stopped."""
RECOUNT_SECONDS = 0.25


class Supply(Protocol):
    """Adds runs to the schedule as workers come free, as a search does."""

    def expected(self) -> Sequence[tuple[Task, int, int]]:
        """Runs like these will be added: so many if asked now, and so many more later."""

    def supply(self) -> bool:
        """Add some runs, if any can be added now."""

    @property
    def exhausted(self) -> bool: ...


class Dispatcher:
    def __init__(
        self, schedule: Schedule, nodes: Sequence[Resources], supplies: Sequence[Supply] = ()
    ) -> None:
        self.driver = stamp()
        self.jobs: set[Job] = set()
        self.site: Site | None = None
        self.on_tick: list[Callable[[], None]] = []
        self._schedule, self._plan, self._supplies = schedule, schedule.plan, deque(supplies)
        self._placement = Placement(self._plan, nodes)
        self._ready: dict[Resources, deque[Task]] = defaultdict(deque)
        self._pack_limits: dict[str, int] = defaultdict(lambda: LARGEST_PACK)
        self._stop_by: float | None = None
        self._stop_sent = False
        self._later: Counter[Resources] = Counter()
        self._counted = 0.0
        for run_id in schedule.open:
            self._placement.size(self._plan.tasks[run_id])

    def stop(self) -> None:
        """Safe to call from a signal handler. A second call gives the runs no more time."""
        self._stop_by = time.monotonic() + (STOP_SECONDS if self._stop_by is None else 0)

    @property
    def stopping(self) -> bool:
        return self._stop_by is not None

    @property
    def finished(self) -> bool:
        if self._stop_by is not None:
            return not self.jobs or time.monotonic() >= self._stop_by
        return not self._schedule.open and all(supply.exhausted for supply in self._supplies)

    def tick(self, nodes: Sequence[Resources]) -> None:
        if self.stopping and not self._stop_sent:
            self._stop_sent = True
            log.warning("stopping at the next checkpoints, within %d s; Ctrl-C again ends now", STOP_SECONDS)
            self._plan.store.disk.write(stop_request(self.driver), b"")
        for action in self.on_tick:
            action()

    def demand(self) -> Mapping[Resources, Demand]:
        if self.stopping:
            return {}
        size_of = self._placement.size
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._later = Counter(size_of(self._plan.tasks[run_id]) for run_id in self._schedule.waiting)
            self._counted = time.monotonic()
        ready = Counter({size: len(tasks) for size, tasks in self._sorted_ready().items()})
        later = self._later.copy()
        for supply in self._supplies:
            for task, now, afterwards in supply.expected():
                ready[size_of(task)] += now
                later[size_of(task)] += afterwards
        return {size: Demand(ready[size], later[size]) for size in ready + later}

    def _sorted_ready(self) -> dict[Resources, deque[Task]]:
        while self._schedule.ready:
            task = self._schedule.ready.popleft()
            self._ready[self._placement.size(task)].append(task)
        return self._ready

    def take(self, size: Resources, free_workers: int) -> Work | None:
        if self.stopping:
            return None
        self._fill(size)
        ready = self._sorted_ready()[size]
        if not ready:
            return None
        tasks = [ready.popleft()]
        if _packs(tasks[0], size):
            # Packs of even size, and no larger than leaves work for each free worker.
            limit = self._pack_limits[tasks[0].stage]
            packs = max(free_workers, math.ceil((len(ready) + 1) / limit))
            count = math.ceil((len(ready) + 1) / packs)
            while ready and len(tasks) < min(count, self._pack_limits[ready[0].stage]):
                tasks.append(ready.popleft())
        pauses = {t.run_id: pause for t in tasks if (pause := self._schedule.pauses.get(t.run_id))}
        threads = self._placement.threads(tasks[0])
        job = Job(
            self._plan.store.uri,
            self.driver,
            self._plan.study.folder,
            size,
            threads,
            (*tasks,),
            pauses,
            self.site,
        )
        self.jobs.add(job)
        return job

    def _fill(self, size: Resources) -> None:
        """A search is asked as late as possible, when it knows most. Searches take turns."""
        refusals = 0
        while refusals < len(self._supplies):
            ready = self._sorted_ready()[size]
            if ready and (not _packs(ready[0], size) or len(ready) >= self._pack_limits[ready[0].stage]):
                return
            self._supplies.rotate(-1)
            refusals = 0 if self._supplies[-1].supply() else refusals + 1

    def warm_up(self, size: Resources) -> Work:
        tasks = (self._plan.tasks[run_id] for run_id in self._schedule.open)
        needs_torch = any(
            "torch" in t.program.sources.libraries and self._placement.size(t) == size for t in tasks
        )
        return functools.partial(warm_up, needs_torch)

    def complete(self, work: Any, outcome: Report) -> bool:
        self.jobs.remove(work)
        for warning in outcome.warnings:
            log.warning("%s", warning)
        out_of_memory = any(ended.status == "out of memory" for ended in outcome.outcomes)
        for task in work.tasks:
            fitting = (
                len(work.tasks) // 2 if out_of_memory else USABLE_GPU_MEMORY / (outcome.gpu_share or 1e-9)
            )
            self._pack_limits[task.stage] = max(1, min(self._pack_limits[task.stage], int(fitting)))
        for ended in outcome.outcomes:
            self._schedule.settle(ended)
        return outcome.reusable

    def lose(self, work: Any, cause: str) -> None:
        self.jobs.remove(work)
        self._forget_heartbeats(work)
        for task in work.tasks if not self.stopping else ():
            self._schedule.lose(task.run_id, cause)

    def close(self) -> None:
        """Called once the workers have ended."""
        for job in self.jobs:
            self._forget_heartbeats(job)
        if self._stop_sent:
            self._plan.store.disk.delete(stop_request(self.driver))

    def _forget_heartbeats(self, job: Job) -> None:
        with contextlib.suppress(OSError):
            for task in job.tasks:
                self._plan.store.disk.delete(heartbeat_path(task.run_id, self.driver))


def _packs(task: Task, size: Resources) -> bool:
    """A user's function relies on global random state, so it never shares a process."""
    return bool(size.gpus) and task.program.kind == "built-in"

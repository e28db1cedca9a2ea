"""One run in the foreground, without Ray, and with a store that is thrown away."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace

from cluster import machine, packages
from cluster.work import Resources
from core.errors import InputError
from studies.execution import worker
from studies.execution.dispatch import Dispatcher
from studies.execution.session import Session
from studies.plan.plan import Plan, Task
from studies.plan.schedule import Schedule
from studies.search.open_trials import ObjectiveTrial
from studies.spec.loading import Study
from studies.spec.validation import nearest
from studies.store import records
from studies.store.records import Record
from studies.store.store import Store


class Debugger:
    def __init__(self, study: Study, store: Store, arm: str | None, seed: int | None) -> None:
        self._session = Session(study, store)
        self._plan = self._session.plan
        self._last = _chosen(self._session, arm, seed)
        self.tasks = [*_missing_needs(self._plan, self._last).values(), self._last]
        """The run, after those that it needs and that aren't stored."""

    @contextlib.contextmanager
    def ready(self) -> Iterator[None]:
        plan = self._plan
        os.environ[packages.VARIABLE] = json.dumps(plan.study.spec.packages)
        packages.activate()
        with (
            tempfile.TemporaryDirectory(prefix="ablata-debug-") as folder,
            self._session.delivering() as (delivery, _),
        ):
            self._borrow(Store(folder))
            self._schedule = Schedule(plan)
            self._dispatcher = Dispatcher(self._schedule, [_this_machine(self.tasks)], delivery)
            try:
                yield
            finally:
                worker.parents().close()
                worker.parents.cache_clear()

    def _borrow(self, scratch: Store) -> None:
        """From here on the plan has the scratch store, with copies of what the runs need."""
        plan, disk = self._plan, self._plan.store.disk
        scratch.create()
        for run_id in {need for task in self.tasks for need in task.needs.values()}:
            if record := plan.done(run_id):
                plan.index.results[run_id] = records.copy_record(disk, record, scratch.disk, record, ())
        if isinstance(trial := self._last.stage.trial, ObjectiveTrial):
            for path in (f"{trial.folder}/{name}" for name in disk.list(trial.folder)):
                scratch.disk.write(path, disk.read(path))
        plan.store = scratch

    def run(self, task: Task) -> Record:
        """Within `ready`. Time spent at a breakpoint is no reason to end it."""
        self._schedule.ready.append(replace(task, stage=replace(task.stage, timeout=None)))
        work = next(filter(None, (self._dispatcher.take(size, 1) for size in self._dispatcher.demand())))
        (outcome,) = worker.execute(replace(work, is_in_foreground=True))
        if outcome.record is None:
            raise InputError(f"{task.title} was lost: {outcome.lost or outcome.waiting}")
        self._plan.index.results[task.run_id] = outcome.record
        return outcome.record


def _chosen(session: Session, name: str | None, seed: int | None) -> Task:
    """The first run of the arm's last stage."""
    plan = session.plan
    for search in session.searches if not plan.arms else ():
        search.preview()
    if name is not None and name not in plan.arms:
        raise InputError(f"the study has no arm {name!r}; {nearest(name, list(plan.arms))}")
    arm = plan.arms[name or next(iter(plan.arms))]
    runs = plan.runs[arm.name]
    if seed is not None:
        stages = {task.stage.name: task.stage for task in (plan.tasks[run.run_id] for run in runs)}
        first_fold = seed * (plan.study.spec.folds or 1)
        runs = plan.identify(arm.model_copy(update={"seeds": [first_fold]}), list(stages.values()))
    return next(plan.tasks[run.run_id] for run in runs if run.kind == "train" and run.final)


def _missing_needs(plan: Plan, task: Task) -> dict[str, Task]:
    missing: dict[str, Task] = {}
    for need in (plan.tasks[run_id] for run_id in task.needs.values() if not plan.done(run_id)):
        missing |= _missing_needs(plan, need) | {need.run_id: need}
    return missing


def _this_machine(tasks: list[Task]) -> Resources:
    """With the cores that the runs ask for, so that they have the threads that they would have."""
    asked = [task.stage.resources for task in tasks if task.stage.resources]
    own = machine.share()
    return Resources(max([own.cpus, *(one.cpus for one in asked)]), own.gpus)

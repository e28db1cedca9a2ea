"""Does one assignment in a worker."""

import contextlib
import functools
import math
import platform
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cluster.work import DRAINING, UnfitError
from core.errors import InputError
from studies.execution import gpus
from studies.execution.assignment import Assignment, Outcome
from studies.execution.attempt import Attempt
from studies.execution.beating import beating
from studies.execution.conducting import Conductor
from studies.execution.nodes import await_store
from studies.execution.parents import Parents
from studies.execution.workspace import Workspace
from studies.plan.stages import package_of
from studies.reads.project import HOME, Project
from studies.store.store import Store

RETRY_SECONDS = 2.0


class Computed(NamedTuple):
    attempts: list[Attempt]
    gpu_share: float
    until_stored: contextlib.ExitStack
    """Holds their files, and keeps up their heartbeat."""


parents = functools.cache(Parents)
_store = functools.lru_cache(1)(lambda uri, driver: Store(uri))
_project = functools.lru_cache(1)(Project.of_bundle)
_reached: set[str] = set()
_unstored: dict[tuple[str, str], Computed] = {}
"""Attempts that wait for the store, by their driver and first run."""


def warm_up(threads: int, libraries: Sequence[str]) -> None:
    parents().expect(libraries)
    parents().get(threads, stage=None)


def execute(assignment: Assignment) -> list[Outcome]:
    key = assignment.driver, assignment.tasks[0].run_id
    if key in _unstored:
        time.sleep(RETRY_SECONDS)
    else:
        try:
            _check_store(assignment)
            _check_gpus(assignment)
            _unstored[key] = _compute(assignment)
        except (OSError, EOFError, InputError) as error:
            # The workload's own errors never get here: this is the store, the node's disk or the parent.
            if assignment.sign is not None:
                await_store(assignment.store, assignment.sign)
            cause = "the process that starts its runs ended" if isinstance(error, EOFError) else str(error)
            return [Outcome(task.run_id, lost=cause) for task in assignment.tasks]
    attempts, gpu_share, until_stored = _unstored[key]
    try:
        outcomes = [attempt.store()._replace(gpu_share=gpu_share) for attempt in attempts]
    except OSError as error:
        return [Outcome(task.run_id, waiting=error.strerror or str(error)) for task in assignment.tasks]
    del _unstored[key]
    until_stored.close()
    return [_after_draining(outcome) for outcome in outcomes] if DRAINING.is_set() else outcomes


def _after_draining(outcome: Outcome) -> Outcome:
    was_stopped = outcome.record is None and outcome.lost is None
    return outcome._replace(lost="its node is being drained") if was_stopped else outcome


def _check_store(assignment: Assignment) -> None:
    """A node may have joined since the nodes were checked, and would keep results on its own disk."""
    if assignment.sign is not None and assignment.sign not in _reached:
        if fault := await_store(assignment.store, assignment.sign):
            raise OSError(f"the node {platform.node()} {fault}")
        _reached.add(assignment.sign)


def _check_gpus(assignment: Assignment) -> None:
    """On a node that the driver has checked, this finds them trusted already."""
    if assignment.sign is not None and assignment.size.gpus:
        given, library = (
            gpus.visible(math.ceil(assignment.size.gpus)),
            gpus.library_of(assignment.tasks[0].stage),
        )
        for gpu in gpus.faulty(given, library, assignment.sign):
            raise UnfitError(f"on the node {platform.node()}: {gpu.complaint}")


def _compute(assignment: Assignment, cold: bool = False) -> Computed:
    stage, store = assignment.tasks[0].stage, _store(assignment.store, assignment.driver)
    store.known = assignment.needed
    anchors = dict(assignment.data.values())
    for task in assignment.tasks:
        anchors |= package_of(task.stage)
    project = replace(_project(Path(assignment.bundle or HOME), store.uri), anchors=anchors)
    with contextlib.ExitStack() as stack:
        workspace = stack.enter_context(contextlib.closing(Workspace(store, project, parents().folder)))
        attempts = [Attempt(assignment, task, workspace) for task in assignment.tasks]
        for attempt in attempts:
            attempt.prepare()
        gpu_share = 0.0
        if to_run := [attempt for attempt in attempts if attempt.outcome is None]:
            kind = stage.function, stage.script, stage.command
            parents().expect(stage.libraries)
            conductor = Conductor(assignment, to_run, parents().get(assignment.threads, kind, cold))
            stack.enter_context(beating(assignment, store.disk, to_run))
            conductor.conduct()
            if conductor.must_start_cold:
                stack.close()
                parents().start_cold(kind)
                return _compute(assignment, cold=True)
            parents().learn(kind, conductor.imports)
            gpu_share = conductor.gpu_share
        return Computed(attempts, gpu_share, stack.pop_all())

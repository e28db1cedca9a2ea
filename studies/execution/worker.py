"""Does one assignment in a worker."""

import contextlib
import functools
import platform
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from core.errors import InputError
from studies.execution.assignment import Assignment, Outcome, stop_request
from studies.execution.attempt import Attempt
from studies.execution.conducting import Conductor
from studies.execution.nodes import await_store
from studies.execution.parents import Parents
from studies.execution.workspace import Workspace
from studies.plan.stages import package_of
from studies.reads.project import HOME, Project
from studies.store.store import Store

BEAT_SECONDS = 1.0
MOST_BEAT_SECONDS = 15.0
MOST_TIME_BEATING = 0.01
RETRY_SECONDS = 2.0

parents = functools.cache(Parents)
_store = functools.lru_cache(1)(lambda uri, driver: Store(uri))
_project = functools.lru_cache(1)(Project.of_bundle)
_reached: set[str] = set()
_unstored: dict[tuple[str, str], tuple[list[Attempt], float]] = {}
"""Attempts that wait for the store, by their driver and first run, with their share of the GPU."""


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
            _unstored[key] = _compute(assignment)
        except (OSError, EOFError, InputError) as error:
            # The workload's own errors never get here: this is the store, the node's disk or the parent.
            if assignment.sign is not None:
                await_store(assignment.store, assignment.sign)
            cause = "the process that starts its runs ended" if isinstance(error, EOFError) else str(error)
            return [Outcome(task.run_id, lost=cause) for task in assignment.tasks]
    attempts, gpu_share = _unstored[key]
    try:
        outcomes = [attempt.store()._replace(gpu_share=gpu_share) for attempt in attempts]
    except OSError as error:
        return [Outcome(task.run_id, waiting=error.strerror or str(error)) for task in assignment.tasks]
    del _unstored[key]
    attempts[0].workspace.close()
    return outcomes


def _check_store(assignment: Assignment) -> None:
    """A node may have joined since the nodes were checked, and would keep results on its own disk."""
    if assignment.sign is not None and assignment.sign not in _reached:
        if fault := await_store(assignment.store, assignment.sign):
            raise OSError(f"the node {platform.node()} {fault}")
        _reached.add(assignment.sign)


def _compute(assignment: Assignment, cold: bool = False) -> tuple[list[Attempt], float]:
    stage, store = assignment.tasks[0].stage, _store(assignment.store, assignment.driver)
    anchors = dict(assignment.data.values())
    for task in assignment.tasks:
        anchors |= package_of(task.stage)
    project = replace(_project(Path(assignment.bundle or HOME), store.uri), anchors=anchors)
    with contextlib.ExitStack() as on_error:
        workspace = on_error.enter_context(contextlib.closing(Workspace(store, project, parents().folder)))
        attempts = [Attempt(assignment, task, workspace) for task in assignment.tasks]
        for attempt in attempts:
            attempt.prepare()
        gpu_share = 0.0
        if to_run := [attempt for attempt in attempts if attempt.outcome is None]:
            kind = stage.function, stage.script, stage.command
            parents().expect(stage.libraries)
            conductor = Conductor(assignment, to_run, parents().get(assignment.threads, kind, cold))
            with _beating(assignment, store, to_run):
                conductor.conduct()
            if conductor.must_start_cold:
                parents().start_cold(kind)
                return _compute(assignment, cold=True)
            parents().learn(kind, conductor.imports)
            gpu_share = conductor.gpu_share
        on_error.pop_all()
    return attempts, gpu_share


@contextlib.contextmanager
def _beating(assignment: Assignment, store: Store, attempts: Sequence[Attempt]) -> Iterator[None]:
    """Meanwhile, a thread flushes the runs' curves and listens for the driver's request to stop."""
    ended = threading.Event()

    def beat() -> None:
        due = 0.0
        while not ended.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):
                if store.disk.exists(stop_request(assignment.driver)):
                    for attempt in attempts:
                        attempt.stop_requested = True
                if time.monotonic() >= due:
                    spent = time.thread_time()
                    for attempt in attempts:
                        attempt.beat()
                    spent = time.thread_time() - spent
                    due = time.monotonic() + min(spent / MOST_TIME_BEATING, MOST_BEAT_SECONDS)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()

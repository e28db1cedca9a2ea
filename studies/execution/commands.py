"""Runs a command, without a shell, and reads its metrics from the JSON lines that it prints."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from studies.execution.attempt import Attempt
from studies.execution.isolation import run_environment
from studies.execution.job import Job
from studies.execution.values import as_numbers
from studies.plan.programs import fill_placeholders

LAST_LINES = 20
GRACE_SECONDS = 5


class CommandError(Exception):
    pass


def run_command(job: Job, run: Attempt) -> dict[str, float]:
    """A line with a `step` is a point of each curve, and the last value of each name is the result."""
    program = run.task.program
    places = {"seed": run.seed, "dir": str(run.dir), "upstream": str(run.upstream or "")}
    arguments = fill_placeholders(program.entry, json.loads(run.task.config), places)
    environment = os.environ | run_environment(run.seed, run.threads)
    # The worker's own environment comes first, so that `python` and `torchrun` have the study's packages.
    environment |= {"PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])}
    # A cached module is checked against the time in whole seconds, so it can miss an edit.
    environment |= {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", "ABLATA_DIR": str(run.dir)}
    metrics = {name: value for _, name, value in run.points}
    for script in program.scripts.values():
        script.check_unchanged()
    with _started(arguments, cwd=job.folder, env=environment) as process:
        for line in process.stdout or ():
            print(line, end="")
            metrics |= _act_on(line, run, process.pid)
        status = process.wait()
    if status:
        raise CommandError(_failure(arguments[0], status, run))
    return metrics


def _act_on(line: str, run: Attempt, group: int) -> dict[str, float]:
    try:
        values = json.loads(line) if line.lstrip().startswith("{") else {}
    except ValueError:
        return {}
    step, checkpoint = values.pop("step", None), values.pop("checkpoint", False)
    numbers = as_numbers(values, strict=False)
    if step is not None:
        run.log(int(step), **numbers)
    if checkpoint:
        # Held still, so that its files don't change while they are copied.
        _signal(group, signal.SIGSTOP)
        try:
            run.checkpoint()
        finally:
            _signal(group, signal.SIGCONT)
    return numbers


@contextlib.contextmanager
def _started(arguments: list[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """In a group of its own, so that all that it starts can be ended with it."""
    with subprocess.Popen(
        arguments,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        process_group=0,
        **options,
    ) as process:
        try:
            yield process
        finally:
            _signal(process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            _signal(process.pid, signal.SIGKILL)


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, number)


def _failure(name: str, status: int, run: Attempt) -> str:
    lines = run.output.read_text(errors="replace").strip().splitlines()[-LAST_LINES:] if run.output else []
    return "\n".join([": ".join([f"{name} ended with status {status}", *lines[-1:]]), *lines])

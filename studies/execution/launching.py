"""What a run's process is told to do: its command or calls, its import path and its variables."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from studies.execution.assignment import Assignment
from studies.execution.attempt import Attempt
from studies.plan.placeholders import fill_placeholders, passed_settings
from studies.process.hooks._ablata_libraries import ARGS, CALLS
from studies.process.hooks.sitecustomize import NOTES, is_library
from studies.process.launch import Call, Launch


def launch_of(assignment: Assignment, attempts: Sequence[Attempt]) -> Launch:
    first, size = attempts[0], assignment.size
    stage, workspace, folder = first.task.stage, first.workspace, first.workspace.folder
    places = {"seed": first.task.seed, "dir": str(first.dir), "upstream": first.upstream or ""}
    if first.task.fold is not None:
        places["fold"] = first.task.fold
    command = first.command = fill_placeholders(stage.command, _config(first), places)
    if "-c" in command:
        workspace.observer.scan(os.fsencode(" ".join(command)))
    script = os.path.normpath(f"{folder.path}/{stage.script}") if stage.script else ""
    if script:
        depth = stage.function.partition(":")[0].count(".")
        roots = [str(Path(script).parents[depth]), str(Path(script).parent), folder.path]
        if is_library(script):
            roots = [workspace.observer.on_disk(roots[0]), folder.path]
    elif stage.pickled:
        roots = [folder.path]
    else:
        roots = [workspace.project.bundle or ""]
    return Launch(
        folder=folder.path,
        variables=assignment.variables | _variables(assignment, first) | folder.variables,
        command=command,
        calls=[] if command else [_call(attempt) for attempt in attempts],
        roots=list(dict.fromkeys(roots)),
        script=script,
        pack=stage.pack,
        threads=assignment.threads,
        cpus=size.cpus,
        gpus=size.gpus,
        has_resources=stage.resources is not None,
    )


def _variables(assignment: Assignment, first: Attempt) -> dict[str, str]:
    task, workspace = first.task, first.workspace
    variables = {
        "ABLATA_SEED": str(task.seed),
        "ABLATA_DIR": str(first.dir),
        "PWD": workspace.folder.path,
    }
    variables |= {NOTES: str(workspace.notes), CALLS: str(workspace.calls)}
    if task.fold is not None:
        variables["ABLATA_FOLD"] = str(task.fold)
    if passed := passed_settings(task.stage.command, task.stage.config):
        variables[ARGS] = json.dumps(passed)
    if not assignment.is_in_foreground and os.environ.get("PYTHONBREAKPOINT") != "0":
        variables["PYTHONBREAKPOINT"] = "_ablata_libraries.refuse_breakpoint"
    return variables


def _config(attempt: Attempt) -> dict[str, Any]:
    """As JSON has it, which is what was hashed."""
    return json.loads(json.dumps(attempt.task.stage.config, sort_keys=True))


def _call(attempt: Attempt) -> Call:
    return Call(
        function=attempt.task.stage.function,
        config=_config(attempt),
        run_id=attempt.task.run_id,
        seed=attempt.task.seed,
        fold=attempt.task.fold,
        dir=str(attempt.dir),
        inputs=attempt.inputs,
        upstream=attempt.upstream,
        last_step=attempt.last_step,
        trial=attempt.task.stage.trial.number if attempt.task.stage.trial else 0,
        pickled=attempt.task.stage.pickled,
    )

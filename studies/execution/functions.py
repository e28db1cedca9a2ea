"""Calls a user's function: ours, with two arguments, or one written for Ray Tune, with one."""

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, cast

from cluster.tune_session import tune_session
from studies.execution.attempt import Attempt
from studies.execution.importing import UserImports, function_of
from studies.execution.isolation import fresh_process, seed_libraries
from studies.execution.job import Job
from studies.execution.values import as_numbers


def call_function(job: Job, run: Attempt, imports: UserImports) -> Any:
    program = run.task.program
    script = program.sources.modules[program.entry[0]].path
    with (
        imports.of(program.sources, job.folder, run.late_sources),
        fresh_process(run.seed, run.threads, job.folder, script),
    ):
        function = function_of(program)
        # Again, since importing a library may draw numbers, and does so only in a worker's first run.
        seed_libraries(run.seed)
        config = json.loads(run.task.config)
        if _takes_a_run(function):
            return function(config, run)
        return _call_as_tune_does(function, config, job, run)


def _takes_a_run(function: Callable[..., Any]) -> bool:
    """A second parameter with a default is a Tune function's own, unless it is called `run`."""
    second = list(inspect.signature(function).parameters.values())[1:2]
    return any(
        p.name == "run" or (p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
        for p in second
    )


def _call_as_tune_does(function: Callable[..., Any], config: Any, job: Job, run: Attempt) -> Any:
    """Reports count as steps from 1, like Tune's `training_iteration`. The last is the result."""
    step = max((step for step, _, _ in run.points), default=0)

    def on_report(metrics: Mapping[str, Any], with_checkpoint: bool) -> None:
        nonlocal step
        step += 1
        run.log(step, **as_numbers(metrics, strict=False))
        if with_checkpoint:
            run.checkpoint()

    with tune_session(run.task.run_id, run.dir, job.size, on_report):
        returned = function(config)
        if inspect.isgenerator(returned):
            for metrics in returned:
                on_report(cast(Mapping[str, Any], metrics), False)
            return None
    if returned is None:
        return None
    return as_numbers(returned if isinstance(returned, Mapping) else {"_metric": returned}, strict=False)

"""Calls what was written for Ray Tune: a function of one argument, or a `Trainable` class."""

import contextlib
import functools
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from studies.process.launch import Call, Launch
from studies.process.run import Interruption, RunHandle
from studies.process.values import as_numbers

CLUSTER = Path(__file__).parents[2] / "cluster"


class _Reports:
    """They count as steps from 1, like Tune's `training_iteration`."""

    def __init__(self, run: RunHandle, last_step: int) -> None:
        self._run, self._step = run, last_step

    def add(self, metrics: Mapping[str, Any]) -> bool:
        """Gives whether the run is done."""
        self._step += 1
        self._run.log(self._step, **_numbers(metrics))
        return bool(metrics.get("done")) or self._run.has_met_stop

    def report(self, metrics: Mapping[str, Any], with_checkpoint: bool = False) -> None:
        if self.add(metrics):
            raise Interruption
        if with_checkpoint:
            self._run.checkpoint()


def call_trainable(trainable: Any, launch: Launch, call: Call, run: RunHandle) -> dict[str, float] | None:
    reports = _Reports(run, call.last_step)
    if inspect.isclass(trainable) or hasattr(trainable, "_resources"):
        _check_resources(trainable, launch, call)
    if inspect.isclass(trainable):
        _step_class(trainable, call, run, reports)
        return None

    def start_session(_: Any) -> None:
        _load("tune_session").start_session(call.run_id, run.dir, launch.cpus, launch.gpus, reports.report)

    sys.modules["_ablata_libraries"].after_import("ray.tune", start_session)
    returned = trainable(call.config)
    if inspect.isgenerator(returned):
        for metrics in returned:
            reports.report(metrics)  # type: ignore[arg-type]
        return None
    if returned is None:
        return None
    return _numbers(returned if isinstance(returned, Mapping) else {"_metric": returned})


def _step_class(trainable: type, call: Call, run: RunHandle, reports: _Reports) -> None:
    instance = _load("tune_class").ClassTrainable(trainable, call.config, run.dir, call.last_step)
    with contextlib.closing(instance):
        for metrics in instance:
            is_done = reports.add(metrics)
            if instance.can_save and (is_done or run.wants_checkpoint or metrics.get("should_checkpoint")):
                instance.save()
                if not is_done:
                    run.checkpoint()
            if is_done:
                return


def _check_resources(trainable: Any, launch: Launch, call: Call) -> None:
    """Planning sees only those that the source states as plain numbers."""
    if inspect.isclass(trainable) and not hasattr(trainable, "default_resource_request"):
        raise TypeError(f"the class {trainable.__name__} isn't a tune.Trainable")
    wanted = _load("tune_class").requested_resources(trainable, call.config)
    if wanted and not launch.has_resources and (wanted["cpus"] > launch.cpus or wanted["gpus"] > launch.gpus):
        line = f"resources: {{cpus: {wanted['cpus']:g}, gpus: {wanted['gpus']:g}}}"
        raise RuntimeError(f"it asks Tune for more than it was given; add `{line}` to the study")


def _numbers(metrics: Mapping[str, Any]) -> dict[str, float]:
    return as_numbers(
        {name: value for name, value in metrics.items() if name not in ("done", "should_checkpoint")}
    )


@functools.cache
def _load(name: str) -> Any:
    # By its path, since `cluster` may be a module of the user's.
    spec: Any = importlib.util.spec_from_file_location(f"_ablata_{name}", CLUSTER / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

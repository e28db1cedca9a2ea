"""Calls a stage's function: ours, with two arguments, or one written for Ray Tune, with one."""

import functools
import importlib
import importlib.util
import inspect
import os
import random
import sys
import traceback
from collections.abc import Callable, Generator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from studies.process.commands import own_frames
from studies.process.launch import Call, Launch
from studies.process.run import Interruption, Run, Worker
from studies.process.values import as_numbers, as_values

AT_START_UP = frozenset(sys.builtin_module_names) | {"__main__", "os", "site", "sitecustomize", "encodings"}
"""Modules that no file of the user's can hide in a cold `python` either."""
TUNE_SESSION = Path(__file__).parents[2] / "cluster/tune_session.py"
SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}
MAX_ERROR_LENGTH = 20_000


def run(launch: Launch, worker: Worker) -> None:
    """Tells the worker of each call's end."""
    sys.argv, pid = [launch.script], os.getpid()
    runs = [Run(worker, call, launch.threads, "cuda" if launch.gpus else "cpu") for call in launch.calls]
    starts = [functools.partial(_steps, launch, *pair) for pair in zip(launch.calls, runs, strict=True)]
    run_all = _resolve(launch.pack) if launch.pack else _alone
    for index, result in run_all(starts, runs):
        if os.getpid() != pid:
            return  # The function forked, and this is the copy.
        _report(worker, launch.calls[index], result)


def _alone(starts: Sequence[Callable[[], Generator]], runs: Sequence[Run]) -> list[tuple[int, Any]]:
    seed = runs[0].seed
    for module, function in SEEDERS.items():
        _after_import(module, lambda library, name=function: getattr(library, name)(seed))  # type: ignore[misc]
    random.seed(seed)
    steps = starts[0]()
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return [(0, end.value)]
    except BaseException as error:
        return [(0, error)]


def _steps(launch: Launch, call: Call, run: Run) -> Generator[None, None, Any]:
    """The call as a generator, whether or not the function is one."""
    step = call.last_step

    def report(metrics: Mapping[str, Any], with_checkpoint: bool = False) -> None:
        """Reports count as steps from 1, like Tune's `training_iteration`."""
        nonlocal step
        step += 1
        run.log(step, **as_numbers(metrics))
        if with_checkpoint:
            run.checkpoint()

    function = _resolve(call.function)
    if not launch.pack:
        _seed_again(call.seed)
    if _takes_a_run(function):
        returned = function(call.config, run)
        return (yield from returned) if inspect.isgenerator(returned) else returned
    _after_import(
        "ray.tune", lambda _: _tune_session()(call.run_id, run.dir, launch.cpus, launch.gpus, report)
    )
    returned = function(call.config)
    if inspect.isgenerator(returned):
        for metrics in returned:
            report(metrics)  # type: ignore[arg-type]
        return None
    if returned is None:
        return None
    return as_numbers(returned if isinstance(returned, Mapping) else {"_metric": returned})


def _resolve(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def _seed_again(seed: int) -> None:
    """Importing the function may have drawn numbers, or set a seed of its own."""
    random.seed(seed)
    for module, function in SEEDERS.items():
        if module in sys.modules:
            getattr(sys.modules[module], function)(seed)


def _takes_a_run(function: Callable[..., Any]) -> bool:
    """A second parameter with a default is a Tune function's own, unless it is called `run`."""
    second = list(inspect.signature(function).parameters.values())[1:2]
    return any(
        p.name == "run" or (p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
        for p in second
    )


def _tune_session() -> Callable[..., None]:
    # By its path, since `cluster` may be a module of the user's.
    spec: Any = importlib.util.spec_from_file_location("_ablata_tune_session", TUNE_SESSION)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.start_session


class _AfterImport:
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name, self._action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._action(module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def _after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """Act on a library now if it is loaded, or else as soon as anyone imports it."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(1, _AfterImport(name, action))  # Behind the log of imports.


def _report(worker: Worker, call: Call, result: Any) -> None:
    values = error = None
    if isinstance(result, Mapping):
        values = as_values(result)
    elif isinstance(result, BaseException):
        error = None if isinstance(result, Interruption) else describe(result)
    elif result is not None:
        error = f"the function should return a dict of metrics, not {result!r:.60}"
    worker.tell("ended", call.run_id, values, error, *_gpu_in_use())


def _gpu_in_use() -> tuple[str | None, float]:
    """Its name, and the most of its memory that this process has held, as a share."""
    cuda: Any = sys.modules.get("torch.cuda")
    if not cuda or not cuda.is_initialized():
        return None, 0.0
    try:
        return cuda.get_device_name(), cuda.max_memory_reserved() / cuda.get_device_properties().total_memory
    except RuntimeError:  # After a kernel's fault, every call to CUDA raises.
        return None, 0.0


def describe(error: BaseException) -> str:
    """The cause in one line, and then the traceback."""
    text = f"{type(error).__name__}: {error}"
    if frames := own_frames(error):
        text = text.partition("\n")[0] + "\n" + "".join(traceback.format_exception(None, error, frames))
    return text.rstrip()[:MAX_ERROR_LENGTH].encode(errors="replace").decode()

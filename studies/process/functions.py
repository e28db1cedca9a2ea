"""Calls a stage's function: ours, an Optuna objective, or one written for Ray Tune."""

import functools
import importlib
import inspect
import os
import pickle
import random
import sys
import traceback
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from studies.process.commands import own_frames
from studies.process.launch import Call, Launch
from studies.process.run import Interruption, RunHandle, WorkerLink
from studies.process.tune import call_trainable
from studies.process.values import as_values

AT_START_UP = frozenset(sys.builtin_module_names) | {"__main__", "os", "site", "sitecustomize", "encodings"}
"""Modules that no file of the user's can hide in a cold `python` either."""
SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}
MAX_ERROR_LENGTH = 20_000


def run(launch: Launch, worker: WorkerLink) -> None:
    """Tells the worker of each call's end."""
    sys.argv, pid = [launch.script], os.getpid()
    runs = [
        RunHandle(worker, call, launch.threads, "cuda" if launch.gpus else "cpu") for call in launch.calls
    ]
    starts = [functools.partial(_steps, launch, *pair) for pair in zip(launch.calls, runs, strict=True)]
    run_all = _resolve(launch.pack) if launch.pack else _alone
    for index, result in run_all(starts, runs):
        if os.getpid() != pid:
            return  # The function forked, and this is the copy.
        _report(worker, launch.calls[index], result)


def _alone(starts: Sequence[Callable[[], Generator]], runs: Sequence[RunHandle]) -> list[tuple[int, Any]]:
    seed, after_import = runs[0].seed, sys.modules["_ablata_libraries"].after_import
    for module, function in SEEDERS.items():
        after_import(module, lambda library, name=function: getattr(library, name)(seed))
    random.seed(seed)
    steps = starts[0]()
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return [(0, end.value)]
    except BaseException as error:
        return [(0, error)]


def _steps(launch: Launch, call: Call, run: RunHandle) -> Generator[None, None, Any]:
    """The call as a generator, whether or not the function is one."""
    function = pickle.loads(call.pickled) if call.pickled else _resolve(call.function)
    if not launch.pack:
        _seed_again(call.seed)
    if not inspect.isclass(function) and _takes_a_run(function):
        returned = function(call.config, run)
        return (yield from returned) if inspect.isgenerator(returned) else returned
    if _takes_a_trial(function):
        from studies.process.trials import call_objective

        return call_objective(function, run, call.trial)
    return call_trainable(function, launch, call, run)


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


def _takes_a_trial(function: Callable[..., Any]) -> bool:
    first = next(iter(inspect.signature(function).parameters.values()), None)
    used = getattr(getattr(function, "__code__", None), "co_names", ())
    if first is None or first.name == "config":
        return False
    return (
        first.name == "trial"
        or "Trial" in str(first.annotation)
        or any(n.startswith("suggest_") for n in used)
    )


def _report(worker: WorkerLink, call: Call, result: Any) -> None:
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

"""Which trainables of Ray's own `tune/examples` run under stock Tune here, and which of those under Ablata.

python -m benchmarks.tune_examples
"""

import contextlib
import importlib
import inspect
import os
import pkgutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune import examples

import studies

STEPS = 2
SETTINGS = {"width": 10, "height": 10, "steps": 3, "iterations": 3, "lr": 0.01, "checkpoint_interval": 1}
SETTINGS |= {f"x{number}": 0.5 for number in range(1, 7)}
FOR_XGBOOST = {"objective": "binary:logistic", "eval_metric": ["logloss", "error"], "max_depth": 3}
VARIABLES = {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}


def trainables() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Of the examples whose libraries are installed, each with a name and settings."""
    seen = set()
    for found in pkgutil.iter_modules(examples.__path__):
        if "ppo" in found.name or found.ispkg:
            continue  # RLlib's algorithms, and examples that download their data.
        try:
            module = importlib.import_module(f"{examples.__name__}.{found.name}")
        except ImportError:
            continue
        settings = FOR_XGBOOST if "xgboost" in found.name else SETTINGS
        for name, value in vars(module).items():
            if _is_trainable(value) and value not in seen:
                seen.add(value)
                yield f"{found.name}.{name}", value, settings


def _is_trainable(value: Any) -> bool:
    if inspect.isclass(value):
        return issubclass(value, tune.Trainable) and value is not tune.Trainable
    return inspect.isfunction(value) and list(inspect.signature(value).parameters) == ["config"]


def study_of(name: str, trainable: Any, settings: dict[str, Any]) -> dict[str, Any]:
    workload = f"{inspect.getfile(trainable)}:{trainable.__name__}"
    return {"name": name, "workload": workload, "config": settings, "seeds": 1, "stop": {"step": STEPS}}


def runs_under_tune(trainable: Any, settings: dict[str, Any], folder: str) -> bool:
    config = tune.RunConfig(storage_path=folder, stop={"training_iteration": STEPS}, verbose=0)
    return not tune.Tuner(trainable, param_space=settings, run_config=config).fit().errors


def main() -> None:
    os.environ.update(VARIABLES)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        found = list(trainables())
        with ray.init(include_dashboard=False, log_to_driver=False):
            stock = [one for one in found if runs_under_tune(*one[1:], folder)]
        ours = []
        for one in stock:
            with contextlib.suppress(studies.RunsFailedError, studies.InputError):
                studies.run(study_of(*one), Path(folder, "results"))
                ours.append(one)
    for one in found:
        print(f"{one[0]:64} {'Tune' if one in stock else '-':5} {'Ablata' if one in ours else '-'}")
    print(f"{len(stock)} of {len(found)} run under Tune, and {len(ours)} of those under Ablata")


if __name__ == "__main__":
    main()

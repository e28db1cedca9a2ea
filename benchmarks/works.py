"""The studies that are timed: each workload at its paper's model size, batch and optimiser."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

from core.workload import Stage
from studies.workloads import registered


@dataclass(frozen=True)
class Work:
    workload: str
    config: dict[str, Any]
    """The corpus and the final evaluation are small, so that the time is the training's."""
    key: str
    values: tuple[Any, ...]
    """The study is a grid over these values of `key`."""
    precision: str = "auto"

    def study(self, steps: int, seeds: int) -> dict[str, Any]:
        config = self._config(steps)
        return {"name": "timed", "workload": self.workload, "config": config, "seeds": seeds} | {
            "grid": {self.key: list(self.values)}
        }

    def stage(self, kind: str, arm: int = -1, steps: int = 1) -> Stage:
        """The `data` or `train` stage of an arm. The last arm is the paper's own model."""
        change: Any = self.values[arm]
        for part in reversed(self.key.split(".")):
            change = {part: change}
        workload = registered(self.workload)
        stages = workload.stages(workload.settings.model_validate(self._config(steps) | change))
        return next(stage for stage in stages if stage.kind == kind)

    def build_corpus(self, folder: Path, threads: int) -> None:
        folder.mkdir(parents=True)
        stage = self.stage("data")
        resolve_name(stage.function)(dict(stage.config), bare_run(folder, threads=threads))

    def _config(self, steps: int) -> dict[str, Any]:
        return self.config | {"train": {"steps": steps, "eval_every": steps, "precision": self.precision}}


WORKS = {
    "sequences": Work(
        "sequences",
        {"data": {"size": 20_000}, "evaluation": {"items": 100, "loss_items": 100}},
        "model.heads",
        (2, 4),
    ),
    "integrator": Work(
        "integration",
        {
            "data": {"valid": 100, "test": 10, "sympy": {"items": 0}},
            "decode": {"beams": [1], "train_items": 0},
        },
        "encoding",
        ("value", "token"),
    ),
}


def bare_run(folder: Path, **changes: Any) -> Any:
    """A run that records nothing, for calling a stage outside a study."""

    def ignore(*arguments: Any, **values: Any) -> None:
        pass

    usual = {
        "seed": 0,
        "upstream": None,
        "inputs": {},
        "device": "cpu",
        "threads": 1,
        "wants_checkpoint": False,
    }
    return SimpleNamespace(
        dir=folder, log=ignore, progress=ignore, checkpoint=ignore, uses=ignore, **usual | changes
    )

"""The contract between a workload and whatever runs it.

A workload turns its settings into stages. Planning must be quick, so a stage names its function as text,
and the module that declares a `Workload` imports neither PyTorch nor SymPy.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field, field_validator

Metrics = dict[str, float]
Direction = Literal["min", "max"]
Steps = Generator[None, None, Metrics]
"""Training that yields after each step, so that the runs of a pack can take turns on one GPU."""


class Settings(BaseModel):
    """Base of every typed group of settings: frozen, with unknown keys refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ResourceSpec(Settings):
    cpus: float = Field(1, gt=0)
    gpus: float | None = Field(None, ge=0)

    @field_validator("gpus")
    @classmethod
    def _whole_above_one(cls, gpus: float | None) -> float | None:
        if gpus is not None and gpus > 1 and not gpus.is_integer():
            raise ValueError(f"above 1 it must be a whole number, not {gpus}")
        return gpus


class Run(Protocol):
    """What a training function sees of its run."""

    @property
    def seed(self) -> int:
        """`random`, NumPy and PyTorch are already seeded with it."""

    @property
    def fold(self) -> int | None:
        """Which fold to hold out, from 0, where the study has `folds`."""

    @property
    def dir(self) -> Path:
        """A folder that is saved with the run. A retry finds it as it was at the last checkpoint."""

    @property
    def upstream(self) -> Path | None:
        """The previous stage's folder. Changes to it are this run's own, and aren't kept."""

    @property
    def inputs(self) -> Mapping[str, Path]:
        """The folder of each stage that this one needs, and each of its data files, by name."""

    @property
    def device(self) -> str:
        """`cuda` when the run was given a GPU, else `cpu`."""

    @property
    def threads(self) -> int:
        """How many cores the run may use."""

    @property
    def wants_checkpoint(self) -> bool:
        """True when a checkpoint is due, or the run is about to be paused or stopped. Cheap to ask."""

    def log(self, step: int, /, **values: float) -> None:
        """Record one point of each named curve. Raises to end the run when a search prunes it."""

    def progress(self, done: int, total: int) -> None:
        """Say how far the run is, for the estimate of the time left. Cheap to call."""

    def checkpoint(self) -> None:
        """Save `dir` now. Raises afterwards to end the run when it is paused or stopped."""

    def uses(self, **versions: str) -> None:
        """Name what the run chose by itself and no table should mix, as in `precision="bf16"`."""


class OpenTrial(Protocol):
    """A search's trial whose function chooses its own settings as it goes, as an Optuna objective does."""

    @property
    def number(self) -> int: ...

    def suggest(self, store: Any, name: str, dimension: dict[str, Any]) -> Any:
        """The same value for all of the trial's runs."""

    def should_prune(self, curve: Mapping[int, float]) -> bool: ...


@dataclass(frozen=True)
class Stage:
    """One step of a workload, for one arm."""

    name: str
    function: str
    """`module:function`, called with `(config, run)`. It returns `Metrics`, or is a generator of `Steps`.

    The files of its package that a run reads count as that run's source, wherever the package is installed.
    """
    config: Mapping[str, Any]
    """The only settings that the function is handed, as plain JSON. Never a path: see `files`."""
    kind: Literal["data", "train", "baseline"] = "train"
    """A `train` stage runs once for each seed. The others run once, on a CPU, with seed 0.

    A `baseline` scores a method without learning, and tables show it as a row under the stage's name.
    """
    needs: tuple[str, ...] = ()
    """Names of earlier stages. The last one is `run.upstream`."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Data files or folders by name, as the user wrote their paths. Their content counts in identity."""
    prefix: str = ""
    """Put before the stage's metric and curve names when they are read. Not part of identity."""
    libraries: tuple[str, ...] = ()
    """What it is expected to import. With PyTorch or the like among them, a `train` stage takes a GPU."""
    pack: str | None = None
    """`module:function` that trains several runs in one process, as `core.training.pack:train_pack` does."""
    resources: ResourceSpec | None = None
    """By default the study's, for a `train` stage."""
    script: str | None = None
    """The file of the function's module, from the study's folder, where it isn't in an installed package."""
    command: tuple[str, ...] = ()
    """Arguments with placeholders, to run in place of a function."""
    shown_as: str = ""
    """Its name in tables, where several stages of an arm share one."""
    stop: tuple[tuple[str, Direction, float], ...] = ()
    """It is done once `step` or a metric has got that far, in that direction. Part of identity."""
    timeout: float | None = None
    """In seconds."""
    checkpoints: tuple[str, ...] = ()
    """Patterns of the files that it resumes from by itself."""
    read: tuple[str, ...] | None = None
    """Patterns for lines of its output. With None, only what it tells its `Run` counts."""
    must_report: bool = False
    """Without any metric it isn't done."""
    trial: OpenTrial | None = None
    pickled: bytes | None = field(default=None, repr=False)
    """The function itself, where no file defines it. `function` then holds its digest."""

    @property
    def is_users(self) -> bool:
        """Its code is beside the study, and not in an installed package."""
        return bool(self.script or self.command or self.pickled)


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on a user's file."""

    scores: Sequence[tuple[str, float, int]]
    """Metric, value, and the number of items behind it."""
    predictions: Sequence[Mapping[str, Any]]
    """One row for each item."""


@dataclass(frozen=True)
class Workload:
    """Registered under the entry point `ablata.workloads`, or made from a study's functions and commands."""

    settings: type[Settings] | None
    """None lets any settings through, as a dict."""
    stages: Callable[[Any], Sequence[Stage]]
    """The stages for one instance of `settings`, each after those that it needs."""
    direction: Callable[[str], Direction | None] = lambda metric: None
    """Whether less or more of a metric is better."""
    evaluate: str | None = None
    """`module:function`, called with a trained model's stage folders by name and a data file's path.

    It returns an `Evaluation`.
    """
    is_held_out: Callable[[str], bool] = lambda metric: False
    """Whether a metric comes from test data, so that no search may choose by it."""
    measured_by: Callable[[str], Sequence[str]] = lambda metric: ()
    """The settings that change what a metric measures. Arms that differ in one aren't compared on it."""


def is_not_for_validation(metric: str) -> bool:
    """For workloads whose metrics begin with their split, after at most one prefix."""
    return not any(part.startswith(("valid", "train")) for part in metric.split("/")[:2])

"""The settings of the sequence workload. The defaults are the paper's. Imports no PyTorch."""

from collections import Counter
from typing import Annotated, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, Field, model_validator

from core.sequences.data.settings import DataSettings
from core.training.settings import OptimSettings, TrainSettings
from core.workload import Settings

TaskName = Literal[
    "unmasking",
    "classification",
    "complexity",
    "nspp",
    "continuation",
    "contrastive_unmasking",
    "contrastive_continuation",
    "similarity",
]
TASK_NAMES: tuple[TaskName, ...] = get_args(TaskName)
FeatureGroup = Literal["neighbours", "differences", "repeats", "residues"]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Name = TypeVar("Name", bound=str)

MIN_TASK_ROWS = 2
"""False halves and negatives come from a task's other rows."""


def _as_set(names: tuple[Name, ...]) -> tuple[Name, ...]:
    """Sorted, so that the order of writing doesn't make another run."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is listed twice")
    return tuple(sorted(names))


Tasks = Annotated[tuple[TaskName, ...], AfterValidator(_as_set)]


class ModelSettings(Settings):
    layers: int = Field(default=4, ge=1)
    heads: int = Field(default=4, ge=1)
    ff: int = Field(default=2000, ge=1)
    width: int = Field(default=96, ge=1)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    pre_norm: bool = False
    positions: Literal["sinusoidal", "learned"] = "sinusoidal"
    features: Annotated[tuple[FeatureGroup, ...], AfterValidator(_as_set)] = ()
    """Groups of inputs beside the paper's 20."""
    term_head: Literal["flat", "per_term", "residual"] = "flat"
    """How hidden terms are read. `residual` is per term, and corrects an interpolation of the logs."""
    sequence_head: Literal["flat", "pooled"] = "flat"
    head_cap: int | None = Field(default=None, ge=1)
    """The most units in a head's hidden layer or embedding."""
    exact: bool = False
    """Also give each hidden term a distribution over exact integers."""
    pointers: bool = True
    """Whether an exact output may be a rule that points to other terms, beside an anchor and an offset."""
    ratios: bool = False
    """Whether an exact output may also follow from the ratios and products of the terms before it."""
    lookup: Literal["margin", "graded", "per_term"] = "margin"
    """How the two lookups learn: see `tasks.contrastive`."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads don't divide the width {self.width}")
        return self


class SamplingSettings(Settings):
    """What the training rows are, beside whole synthetic sequences."""

    oeis_share: Share = 0.0
    """The share of rows from OEIS's training split, in the tasks of `oeis_tasks`."""
    oeis_tasks: Tasks = (
        "continuation",
        "contrastive_continuation",
        "contrastive_unmasking",
        "nspp",
        "unmasking",
    )
    short_share: Share = 0.0
    """The share of those rows that are OEIS's short sequences."""
    augment: Share = 0.0
    """The share of the others that are variants: later windows, differences, sums and the like."""
    variants: int = Field(default=16, ge=1, le=256)
    """How many variants of each OEIS sequence are drawn."""
    prefixes: Share = 0.0
    """The share of rows that are cut to a random length from 5."""


class EvaluationSettings(Settings):
    items: int = Field(default=20_000, ge=10)
    """The most sequences of each split behind the final metrics."""
    loss_items: int = Field(default=1000, ge=10)
    """The most sequences behind each point of the validation loss."""
    pool: int = Field(default=10_000, ge=5)
    """The training sequences among which the contrastive tasks look up."""


class PaperOptim(OptimSettings):
    weight_decay: float = Field(default=1e-4, ge=0)
    schedule: Literal["constant", "exponential", "cosine"] = "exponential"


class PaperTrain(TrainSettings):
    steps: int = Field(default=100_000, ge=0)
    batch: int = Field(default=120, ge=MIN_TASK_ROWS)
    eval_every: int = Field(default=2500, ge=1)


class FinetuneTrain(PaperTrain):
    steps: int = Field(default=25_000, ge=0)


class FinetuneSettings(Settings):
    tasks: Tasks = ()
    optim: PaperOptim = PaperOptim()
    train: FinetuneTrain = FinetuneTrain()


class TrainingSettings(Settings):
    """What one training stage depends on."""

    model: ModelSettings = ModelSettings()
    tasks: Tasks = ("classification", "complexity", "nspp", "unmasking")
    shares: dict[TaskName, Positive] = Field(default_factory=dict)
    """Each task's part of a batch, relative to the others'. A task that isn't named has 1."""
    loss_weights: dict[TaskName, Positive] = Field(default_factory=dict)
    sampling: SamplingSettings = SamplingSettings()
    optim: PaperOptim = PaperOptim()
    train: PaperTrain = PaperTrain()
    evaluation: EvaluationSettings = EvaluationSettings()

    def task_rows(self, batch: int) -> dict[TaskName, int]:
        """A batch, divided among the tasks."""
        left, weight = batch, sum(self.shares.get(task, 1) for task in self.tasks)
        rows = {}
        for task in self.tasks:
            share = self.shares.get(task, 1)
            rows[task] = round(left * share / weight)
            left, weight = left - rows[task], weight - share
        return rows

    @model_validator(mode="after")
    def _every_task_has_rows(self) -> Self:
        for task, rows in self.task_rows(self.train.batch).items():
            if rows < MIN_TASK_ROWS:
                raise ValueError(f"train.batch={self.train.batch} leaves {task} under {MIN_TASK_ROWS} rows")
        return self


class SequenceSettings(TrainingSettings):
    data: DataSettings = DataSettings.model_validate({})
    finetune: FinetuneSettings = FinetuneSettings()
    init_from: str | None = Field(default=None, min_length=1)
    """An exported model, whose encoder the first training stage starts from."""

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if not self.tasks and not self.finetune.tasks:
            raise ValueError("there is nothing to train: tasks and finetune.tasks are both empty")
        if self.sampling.oeis_share and not self.data.oeis:
            raise ValueError(
                "sampling.oeis_share needs data.oeis: fetch OEIS with `ablata data download`, "
                "and add --set config.data.oeis=FILE"
            )
        if self.sampling.short_share and not (self.sampling.oeis_share and self.data.oeis_short):
            raise ValueError("sampling.short_share needs sampling.oeis_share and data.oeis_short")
        if max(self.train.batch, self.finetune.train.batch) > self.data.size // 2:
            raise ValueError(f"a batch can be at most half of data.size, which is {self.data.size}")
        return self

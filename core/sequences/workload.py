"""The sequence workload: its stages, and which way its metrics improve. Imports no PyTorch."""

import re
from collections.abc import Collection
from typing import Any

from core.identity import drop_defaults
from core.sequences.data.settings import DATA_STAGE, data_stage
from core.sequences.settings import TASK_NAMES, SequenceSettings, TaskName, TrainingSettings
from core.training.settings import PACK
from core.workload import Direction, Stage, Workload, is_not_for_validation

PRETRAIN = "pretrain"
LOOKUPS: set[TaskName] = {"contrastive_unmasking", "contrastive_continuation"}

# A baseline's row, its function in `core.sequences.baselines`, and the tasks that call for it.
BASELINES: dict[str, tuple[str, set[TaskName]]] = {
    "constant": ("constant", {"unmasking", "classification", "complexity", "nspp"}),
    "interpolation": ("interpolation", {"unmasking"}),
    "length-only": ("length_only", {"classification"}),
    "jump-threshold": ("jump_threshold", {"nspp"}),
    "repeat-last": ("repeat_last", {"continuation"}),
    "linear-recurrence": ("linear_recurrence", {"continuation"}),
    "polynomial-recurrence": ("polynomial_recurrence", {"continuation"}),
    "nearest-logs": ("nearest_logs", LOOKUPS | {"similarity"}),
    "nearest-guess": ("nearest_guess", LOOKUPS),
    "chance": ("chance", {"similarity"}),
}


def stages(settings: SequenceSettings) -> list[Stage]:
    pretraining = [_pretrain(settings)] if settings.tasks else []
    finetuning = [_finetune(settings, task) for task in settings.finetune.tasks]
    return [data_stage(settings.data), *pretraining, *finetuning, *_baselines(settings)]


def _training_config(settings: SequenceSettings, tasks: Collection[TaskName]) -> dict[str, Any]:
    config = settings.model_dump(mode="json", include=set(TrainingSettings.model_fields))
    for key in ("shares", "loss_weights"):
        config[key] = {task: value for task, value in config[key].items() if task in settings.tasks}
    drop_defaults(config, settings, ["model.ratios", "model.lookup", "sampling.short_share"])
    if settings.init_from:
        # What the study leaves unsaid is the exported model's, not the paper's.
        config["model"] = settings.model.model_dump(mode="json", exclude_unset=True)
    if LOOKUPS.isdisjoint(tasks):  # so that arms which differ only in it share their other runs
        config["model"].pop("lookup", None)
    return config


def _pretrain(settings: SequenceSettings) -> Stage:
    return Stage(
        name=PRETRAIN,
        function="core.sequences.train:pretrain",
        config=_training_config(settings, settings.tasks),
        needs=(DATA_STAGE,),
        files={"init_from": settings.init_from} if settings.init_from else {},
        prefix=f"{PRETRAIN}/" if settings.finetune.tasks else "",
        libraries=("torch",),
        pack=PACK,
    )


def _finetune(settings: SequenceSettings, task: TaskName) -> Stage:
    own = settings.finetune.model_dump(mode="json") | {"tasks": [task], "shares": {}, "loss_weights": {}}
    return Stage(
        name=f"finetune-{task}",
        function="core.sequences.train:finetune",
        config=_training_config(settings, [task]) | own,
        needs=(DATA_STAGE, PRETRAIN) if settings.tasks else (DATA_STAGE,),
        files={"init_from": settings.init_from} if settings.init_from and not settings.tasks else {},
        libraries=("torch",),
        pack=PACK,
    )


def _baselines(settings: SequenceSettings) -> list[Stage]:
    scored = {*settings.tasks, *settings.finetune.tasks}
    config = settings.evaluation.model_dump(include={"items", "pool"})
    rows = {row: function for row, (function, tasks) in BASELINES.items() if tasks & scored}
    if settings.model.exact and "continuation" in scored:
        rows["equal-votes"] = "equal_votes"
    return [
        Stage(row, f"core.sequences.baselines:{function}", config, kind="baseline", needs=(DATA_STAGE,))
        for row, function in rows.items()
    ]


def direction(metric: str) -> Direction | None:
    words = set(re.split("[/_]", metric.rpartition("/")[2]))
    if words & {"loss", "mae", "mse", "rmse", "re"}:
        return "min"
    return "max" if words & {"accuracy", "f1", "exact"} else None


def measured_by(metric: str) -> list[str]:
    *path, name = metric.split("/")
    if name != "loss":
        return []
    task = path[-1] if path else ""
    if task in LOOKUPS:
        return ["model.lookup"]
    exact = ["model.exact", "model.pointers", "model.ratios"]
    if task in TASK_NAMES:
        return exact if task in ("unmasking", "continuation") else []
    return ["tasks", "loss_weights", "model.lookup", *exact]


WORKLOAD = Workload(
    SequenceSettings,
    stages,
    direction,
    evaluate="core.sequences.score_file:evaluate",
    is_held_out=is_not_for_validation,
    measured_by=measured_by,
)

"""A training stage's folder, which holds all that it takes to use the model."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from core.errors import InputError
from core.sequences.model import SequenceModel
from core.sequences.settings import ModelSettings, TaskName, Tasks
from core.sequences.tasks.base import Solver
from core.sequences.tasks.table import TASKS
from core.training.checkpoint import CONFIG, load_config, load_weights, save_config
from core.workload import Settings

WORKLOAD = "sequences"
POOL = "pool.safetensors"


class ModelCard(Settings):
    """The content of `config.json`."""

    model: ModelSettings
    tasks: Tasks
    finetuned: bool
    prefixes: bool
    """Whether it was trained on prefixes."""

    def save(self, folder: Path) -> None:
        save_config(folder, WORKLOAD, self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls.model_validate(load_config(folder, WORKLOAD))
        except ValidationError as error:
            raise InputError(f"{folder / CONFIG} doesn't describe a sequence model") from error


def save_pool(pool: Tensor, folder: Path) -> None:
    save_file({"terms": pool}, folder / POOL)


def _load_pool(folder: Path) -> Tensor:
    try:
        return load_file(folder / POOL)["terms"]
    except (OSError, SafetensorError, KeyError) as error:
        raise InputError(f"can't read {folder / POOL}: {error}") from error


def encoder_folder(export: Path) -> Path:
    """The stage of an export whose encoder `init_from` means."""
    stages = sorted(path.parent for path in export.glob(f"*/{CONFIG}"))
    for folder in (export, export / "pretrain", *(stages if len(stages) == 1 else ())):
        if (folder / CONFIG).exists():
            return folder
    if stages:
        names = ", ".join(stage.name for stage in stages)
        raise InputError(f"init_from has no pre-trained model: name one of its folders ({names})")
    raise InputError("init_from holds no model: give it a folder that `ablata export` wrote")


class TrainedModel:
    """The stages of one arm. A task is answered by its fine-tuned model, or else by the pre-trained one."""

    def __init__(self, folders: Mapping[str, Path]) -> None:
        cards = [(ModelCard.load(folder), folder) for folder in folders.values()]
        cards.sort(key=lambda pair: pair[0].finetuned)
        self._sources = {task: (card, folder) for card, folder in cards for task in card.tasks}
        self.tasks = [task for task in TASKS if task in self._sources]
        self.solver = cache(self._load_solver)

    def card(self, task: TaskName) -> ModelCard:
        return self._sources[task][0]

    def _load_solver(self, task: TaskName) -> Solver:
        card, folder = self._sources[task]
        model = SequenceModel(card.model, [task], card.finetuned).eval()
        load_weights(model.encoder, folder, "encoder.")
        load_weights(model.task(task), folder, f"tasks.{task}.")
        return model.solver(task, _load_pool(folder) if TASKS[task].looks_up else None)

"""The training stages: pre-training on several tasks at once, and fine-tuning on one."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from core.errors import InputError
from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import load_splits
from core.sequences.data.settings import DATA_STAGE
from core.sequences.encoder import SHAPE
from core.sequences.evaluation import SPLITS, Splits, evaluate, fixed_draws, lookup_pool, scored_splits
from core.sequences.folder import ModelCard, encoder_folder, save_pool
from core.sequences.model import SequenceModel
from core.sequences.previews import write_previews
from core.sequences.sampling import Sampler
from core.sequences.settings import TaskName, TrainingSettings
from core.sequences.tasks.table import TASKS
from core.training.checkpoint import load_weights
from core.training.loop import fit
from core.training.randomness import initialise
from core.workload import Metrics, Run, Steps

LOSS_ROWS = 250
"""Rows of one validation batch. The same on every device, since a contrastive loss depends on it."""


def pretrain(config: Mapping[str, Any], run: Run) -> Steps:
    return _train(config, run, finetuning=False)


def finetune(config: Mapping[str, Any], run: Run) -> Steps:
    return _train(config, run, finetuning=True)


def _train(config: Mapping[str, Any], run: Run, finetuning: bool) -> Steps:
    start = run.inputs.get("pretrain")
    if "init_from" in run.inputs:
        start = encoder_folder(run.inputs["init_from"])
    settings = _settings(config, start)
    model = build_model(settings, run.seed, finetuning, start).to(run.device)
    prefixes = settings.sampling.prefixes > 0
    ModelCard(model=settings.model, tasks=settings.tasks, finetuned=finetuning, prefixes=prefixes).save(
        run.dir
    )
    splits = load_splits(run.inputs[DATA_STAGE])
    sampler = Sampler(run.inputs[DATA_STAGE], settings, run.seed, run.device)
    losses = yield from fit(
        run,
        model,
        training_loss(model, sampler, settings, finetuning),
        validation_losses(model, splits, settings, total=not finetuning),
        examples=len(sampler.corpus),
        optim=settings.optim,
        train=settings.train,
    )
    pool = None
    if any(TASKS[task].looks_up for task in settings.tasks):
        pool = lookup_pool(splits, settings.evaluation.pool)
        save_pool(pool, run.dir)
    solver = cache(lambda task: model.solver(task, pool))
    metrics = evaluate(splits, settings.evaluation.items, settings.tasks, lambda task, _: solver(task))
    write_previews(model, Batch.of(splits["valid"][: settings.evaluation.items]), run.dir)
    if pool is not None:
        metrics |= {f"test/{task}/pool": len(pool) for task in settings.tasks if TASKS[task].looks_up}
    return losses | metrics


def _settings(config: Mapping[str, Any], start: Path | None) -> TrainingSettings:
    """A stage that starts from trained weights takes from them whatever its own settings leave open."""
    if start is None:
        return TrainingSettings.model_validate(config)
    trained = ModelCard.load(start).model.model_dump(mode="json")
    model = trained | config["model"]
    for key in SHAPE:
        if model[key] != trained[key]:
            raise InputError(f"model.{key} is {model[key]}, but the model of init_from has {trained[key]}")
    return TrainingSettings.model_validate({**config, "model": model})


def build_model(
    settings: TrainingSettings, seed: int, finetuning: bool = False, start: Path | None = None
) -> SequenceModel:
    """New heads, on a new encoder or on the one in the folder `start`."""
    model = SequenceModel(settings.model, settings.tasks, finetuning)
    initialise(model, seed)
    if start is not None:
        load_weights(model.encoder, start, "encoder.")
        # Only a trained encoder is frozen: a random one would be an unfair match for it.
        if finetuning and TASKS[settings.tasks[0]].freezes_encoder:
            model.encoder.requires_grad_(False)
    return model


def training_loss(
    model: SequenceModel, sampler: Sampler, settings: TrainingSettings, finetuning: bool = False
) -> Callable[[Tensor, Hashable], dict[str, Tensor]]:
    weights = torch.tensor(
        [settings.loss_weights.get(task, 1.0) for task in settings.tasks], device=model.device
    )
    size = len(sampler.corpus)

    def loss(rows: Tensor, bucket: Hashable) -> dict[str, Tensor]:
        # A seed gives every stage one order. Fine-tuning shouldn't just replay the start of pre-training.
        parts = model(sampler((rows + size // 2) % size if finetuning else rows))
        total = (torch.stack(list(parts.values())) * weights).sum()
        return {"loss": total} | {f"{task}/loss": part for task, part in parts.items()}

    return loss


def validation_losses(
    model: SequenceModel, splits: Splits, settings: TrainingSettings, total: bool
) -> Callable[[], Metrics]:
    """Each task's loss on fixed questions, and with `total` their weighted sum."""
    batches = {}
    for task in settings.tasks:
        for name in scored_splits(splits, task):
            if name == "valid" or (name.startswith("valid") and task in settings.sampling.oeis_tasks):
                items = Batch.of(splits[SPLITS[name][0]][: settings.evaluation.loss_items])
                batches[name, task] = [asked.to(model.device) for asked in _fixed_questions(task, items)]

    def validate() -> Metrics:
        losses: Metrics = {}
        for (name, task), questions in batches.items():
            summed = torch.stack([model({task: asked})[task] * len(asked) for asked in questions]).sum()
            losses[f"{name}/{task}/loss"] = loss = summed.item() / sum(map(len, questions))
            if total:
                losses[f"{name}/loss"] = (
                    losses.get(f"{name}/loss", 0) + settings.loss_weights.get(task, 1) * loss
                )
        return losses

    return validate


def _fixed_questions(task: TaskName, items: Batch) -> list[Question]:
    if TASKS[task].full_length and len(full := items.full_length()):
        items = full
    with fixed_draws(task):
        return [TASKS[task].pose(chunk) for chunk in items.chunks(LOSS_ROWS)]

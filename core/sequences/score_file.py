"""A trained model's scores on a user's file of sequences."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from core.errors import InputError
from core.sequences.arithmetic import log_size
from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import CLASSES, COMPLEXITY
from core.sequences.data.entries import to_arrays
from core.sequences.data.readers import read_sequences
from core.sequences.evaluation import fixed_draws, reported, score
from core.sequences.folder import TrainedModel
from core.sequences.heads import Guess
from core.sequences.scores import Scores
from core.sequences.settings import TaskName
from core.sequences.tasks.classification import THRESHOLD
from core.sequences.tasks.continuation import hide_last
from core.sequences.tasks.unmasking import hide_at_random
from core.workload import Evaluation

SPLIT = "data"
MIN_TERMS = 5
Columns = dict[str, list[Any]]


def evaluate(folders: Mapping[str, Path], path: Path) -> Evaluation:
    """On each sequence's first 50 terms, or those before its first gap."""
    model = TrainedModel(folders)
    entries = [entry for entry in read_sequences(path) if len(entry.unbroken) >= MIN_TERMS]
    if not entries:
        raise InputError(f"no sequence in {path} starts with {MIN_TERMS} known terms")
    items = Batch.of(to_arrays(entries))
    scores: Scores = {}
    for task in model.tasks:
        scores |= reported(SPLIT, task, score(task, model.solver(task), items))
    if not scores:
        raise InputError(f"{path} has nothing to score this model's tasks on: {', '.join(model.tasks)}")
    columns: Columns = {"name": [entry.name for entry in entries], "terms": items.lengths.tolist()}
    for task, describe in PREDICTIONS.items():
        if task in model.tasks:
            columns |= describe(model, items)
    return Evaluation(
        [(name, found.value, found.items) for name, found in scores.items()],
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    )


def _unmasked(model: TrainedModel, items: Batch) -> Columns:
    with fixed_draws("unmasking"):
        question = hide_at_random(items)
    guess: Guess = model.solver("unmasking")(question.view)
    hidden = question.hidden

    def listed(values: Tensor) -> list[str]:
        rows = values[hidden].split(hidden.sum(1).tolist())
        return [" ".join(map(str, row.tolist())) for row in rows]

    errors = ((guess.log - log_size(items.terms)).abs() * hidden).sum(1).tolist()
    return {
        "hidden_positions": listed(items.present.cumsum(1)),
        "hidden_terms": listed(items.terms),
        "hidden_predicted": listed(guess.value),
        "log_mae": [
            error / n if n else None for error, n in zip(errors, hidden.sum(1).tolist(), strict=True)
        ],
    }


def _continued(model: TrainedModel, items: Batch) -> Columns:
    question = hide_last(items, 1)
    guess: Guess = model.solver("continuation")(question.view)
    last = question.hidden
    return {"last_term": items.terms[last].tolist(), "last_predicted": guess.value[last].tolist()}


def _classified(model: TrainedModel, items: Batch) -> Columns:
    chosen = model.solver("classification")(Question.about(items, items.labels).view) > THRESHOLD
    names = ([name for name, flag in zip(CLASSES, row, strict=True) if flag] for row in chosen.tolist())
    return {"classes": [" ".join(row) for row in names]}


def _sized(model: TrainedModel, items: Batch) -> Columns:
    sizes = model.solver("complexity")(Question.about(items, items.complexity).view)
    return {f"complexity_{name}": column.tolist() for name, column in zip(COMPLEXITY, sizes.T, strict=True)}


PREDICTIONS: dict[TaskName, Callable[[TrainedModel, Batch], Columns]] = {
    "unmasking": _unmasked,
    "continuation": _continued,
    "classification": _classified,
    "complexity": _sized,
}

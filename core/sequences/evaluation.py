"""Scores of any solver on the evaluation splits.

Questions are drawn on the host from a fixed seed, so every run and every baseline meets the same ones.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from core.sequences.batch import Batch
from core.sequences.data.arrays import TERMS, Sequences
from core.sequences.scores import Scores, mixed
from core.sequences.settings import TaskName
from core.sequences.tasks.base import Solver
from core.sequences.tasks.table import TASKS
from core.training.randomness import derive_seed
from core.workload import Metrics

Splits = Mapping[str, Sequences]

# A split's name in metrics, its name in the data, and the training split of the same source.
SPLITS = {
    "valid": ("valid", "train"),
    "valid_oeis": ("oeis_valid", "oeis_train"),
    "valid_oeis_short": ("oeis_short_valid", "oeis_short_train"),
    "test": ("test", "train"),
    "oeis": ("oeis_test", "oeis_train"),
    "oeis_short": ("oeis_short_test", "oeis_short_train"),
}
JOINT = ("test", "oeis")
SHORT = ("valid_oeis_short", "oeis_short")


def scored_splits(splits: Splits, task: TaskName) -> list[str]:
    """By their names in metrics."""
    names = (name for name, (part, _) in SPLITS.items() if splits.get(part))
    return [name for name in names if name not in SHORT or TASKS[task].scored_on_short]


@contextmanager
def fixed_draws(task: TaskName) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(0, "questions", task))
        yield


def score(task: TaskName, solve: Solver, items: Batch) -> Scores:
    with fixed_draws(task):
        return TASKS[task].score(solve, items)


def reported(split: str, task: TaskName, scores: Scores) -> Scores:
    """Under their full names, with the averages, and without those that nothing stands behind."""
    scores = TASKS[task].averages(scores) | scores
    return {f"{split}/{task}/{name}": found for name, found in scores.items() if found.items}


def evaluate(
    splits: Splits, items: int, tasks: Iterable[TaskName], solver: Callable[[TaskName, str], Solver]
) -> Metrics:
    """`solver` is given the task, and the name of the split that it may learn from."""
    found: Scores = {}
    for task in tasks:
        scores = {}
        for name in scored_splits(splits, task):
            part, training = SPLITS[name]
            rows = Batch.of(splits[part][:items])
            rows = rows.full_length() if TASKS[task].scored_at_full_length and name not in SHORT else rows
            scores[name] = score(task, solver(task, training), rows)
        if "oeis" in scores:
            # As if both test splits were scored whole, and as one.
            scores["joint"] = mixed(
                [(scores[name], max(1, len(splits[SPLITS[name][0]]) / items)) for name in JOINT]
            )
        for name in scores:
            found |= reported(name, task, scores[name])
    return {name: part.value for name, part in found.items()}


def lookup_pool(splits: Splits, size: int) -> Tensor:
    """[M, 50]: the first synthetic training sequences that have all 50 terms."""
    train = splits["train"]
    return torch.from_numpy(train.terms[(train.lengths == TERMS).nonzero()[0][:size]])

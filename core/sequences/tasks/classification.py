"""Classification into ten classes that overlap. Answers are probabilities [B, 10]."""

from collections.abc import Mapping
from statistics import fmean

import torch.nn.functional as F
from torch import Tensor

from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import CLASSES, GRAMMAR_CLASSES, UNKNOWN
from core.sequences.encoder import Encoded
from core.sequences.scores import Score, Scores
from core.sequences.tasks.base import Solver, Task, masked_mean

THRESHOLD = 0.55


def f1(predicted: Tensor, labels: Tensor) -> Score:
    """Over all the known labels of [B, classes]."""
    known, true = labels != UNKNOWN, labels == 1
    predicted = predicted & known
    hits = int((predicted & true).sum())
    return Score(2 * hits, int(predicted.sum() + true.sum()), int(known.any(1).sum()))


class Classification(Task):
    pretraining_sizes = (2000, len(CLASSES))
    finetuning_sizes = (200, 100, len(CLASSES))

    @staticmethod
    def pose(batch: Batch) -> Question:
        return Question.about(batch, batch.labels)

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        labels = question.target
        errors = F.binary_cross_entropy_with_logits(
            self.head(encoded), (labels == 1).float(), reduction="none"
        )
        return masked_mean(errors, labels != UNKNOWN)

    def answer(self, encoded: Encoded) -> Tensor:
        return self.head(encoded).sigmoid()

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        predicted = solve(Classification.pose(items).view) > THRESHOLD
        each = {
            f"f1_{name}": f1(predicted[:, column, None], items.labels[:, column, None])
            for column, name in enumerate(CLASSES)
        }
        return {"micro_f1": f1(predicted, items.labels), **each}

    @staticmethod
    def averages(scores: Mapping[str, Score]) -> Scores:
        """A macro average needs labels for all its classes: over fewer it would be another metric."""
        averages = {}
        for metric, classes in ("macro_f1", CLASSES), ("grammar_macro_f1", GRAMMAR_CLASSES):
            parts = [scores[f"f1_{name}"] for name in classes]
            if all(part.items for part in parts):
                averages[metric] = Score(fmean(part.value for part in parts), 1, max(p.items for p in parts))
        return averages

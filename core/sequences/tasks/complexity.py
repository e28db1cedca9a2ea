"""Complexity: the text length, depth and leaves of a sequence's formula. Answers are [B, 3]."""

import torch
from torch import Tensor

from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import COMPLEXITY
from core.sequences.encoder import Encoded
from core.sequences.scores import Score, Scores
from core.sequences.settings import ModelSettings
from core.sequences.tasks.base import Solver, Task, masked_mean

TYPICAL = (24.0, 5.0, 6.5)
"""About the corpus's means, which the head starts from."""


class Complexity(Task):
    pretraining_sizes = (2000, len(COMPLEXITY))
    finetuning_sizes = (200, 100, len(COMPLEXITY))
    typical: Tensor

    def __init__(self, settings: ModelSettings, finetuning: bool) -> None:
        super().__init__(settings, finetuning)
        self.register_buffer("typical", torch.tensor(TYPICAL))

    @staticmethod
    def pose(batch: Batch) -> Question:
        return Question.about(batch, batch.complexity)

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        errors = (self.answer(encoded) - question.target.nan_to_num()).square().sum(1)
        return masked_mean(errors, ~question.target[:, 0].isnan())

    def answer(self, encoded: Encoded) -> Tensor:
        return torch.addcmul(self.typical, self.typical, self.head(encoded), value=0.5)

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        items = items[~items.complexity[:, 0].isnan()]
        if not len(items):
            return {}
        errors = (solve(Complexity.pose(items).view) - items.complexity).square()
        return {f"{name}_mse": Score.mean(errors[:, column]) for column, name in enumerate(COMPLEXITY)}

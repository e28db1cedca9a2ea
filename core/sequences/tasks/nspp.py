"""Next sequence-part prediction: whether the last 25 terms belong to the first 25. Answers are bool [B]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import TERMS
from core.sequences.encoder import Encoded
from core.sequences.scores import Score, Scores
from core.sequences.tasks.base import Solver, Task

HALF = TERMS // 2


def splice(batch: Batch) -> Question:
    """Half of the rows get the second half of the row before. Where that equals their own, they are true."""
    first, second = batch.terms.split(HALF, 1)
    swapped = torch.rand(len(batch), 1, device=first.device) < 0.5
    offered = torch.where(swapped, second.roll(1, 0), second)
    return Question(torch.cat([first, offered], 1), batch.lengths, batch.hidden, (offered == second).all(1))


class NextPart(Task):
    pretraining_sizes = (2000, 1)
    finetuning_sizes = (200, 100, 20, 10, 2, 1)
    full_length = True
    pose = staticmethod(splice)

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.head(encoded)[:, 0], question.target.float())

    def answer(self, encoded: Encoded) -> Tensor:
        return self.head(encoded)[:, 0] > 0

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        items = items.full_length()
        if len(items) < 2:
            return {}
        items = items[torch.randperm(len(items))]
        # In this order a false half starts about where the true one does, so the jump tells nothing.
        by_size = items[items.terms[:, HALF].argsort(stable=True)]
        questions = {"accuracy": splice(items), "matched_accuracy": splice(by_size)}
        return {name: Score.mean(solve(asked.view) == asked.target) for name, asked in questions.items()}

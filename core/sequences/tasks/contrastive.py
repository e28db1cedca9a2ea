"""What the three contrastive tasks share: the loss of Appendix C.3, and looking up in a pool.

Shapes: B sequences, T = 50 places, E an embedding's size, M sequences in the pool.
"""

from typing import ClassVar

import torch
from torch import Tensor

from core.sequences.arithmetic import log_size
from core.sequences.batch import Question
from core.sequences.encoder import Encoded
from core.sequences.heads import SequenceHead, capped
from core.sequences.scores import Score, Scores
from core.sequences.settings import ModelSettings
from core.sequences.tasks.base import Solver, Task, masked_mean

TOP = (1, 3, 5)


def distances(first: Tensor, second: Tensor) -> Tensor:
    """[B, M] from [B, E] and [M, E], in float32."""
    with torch.autocast(first.device.type, enabled=False):
        norms = first.square().sum(1, keepdim=True) + second.square().sum(1)
        # The root's slope is infinite at 0.
        return torch.addmm(norms, first, second.T, alpha=-2).clamp_min(1e-8).sqrt()


def contrastive_loss(distance: Tensor, similarity: Tensor, margin: float) -> Tensor:
    """For each pair: similar ones are drawn together, and others pushed out to the margin."""
    return (1 - similarity) * (margin - distance).relu().square() + similarity * distance.square()


def with_whole_copies(question: Question) -> Question:
    """2B rows: the questions, and then their sequences with nothing hidden."""
    whole = Question(question.terms, question.lengths, torch.zeros_like(question.hidden), question.target)
    return Question.join(question, whole)


def top_rmse(solve: Solver, question: Question, suffix: str = "") -> Scores:
    """The least error on the hidden terms' logs among the k nearest, which `solve` gives as [B, 5, T]."""
    hidden = question.hidden
    errors = (log_size(solve(question.view)) - log_size(question.terms)[:, None]).square()
    rmse = ((errors * hidden[:, None]).sum(2) / hidden.sum(1, keepdim=True)).sqrt()
    return {f"top{k}_rmse{suffix}": Score.mean(rmse[:, :k].amin(1), hidden.any(1)) for k in TOP}


class Lookup(Task):
    """Embeds a partly hidden sequence near its whole self."""

    pretraining_sizes = finetuning_sizes = (2000, 4000, 8000)
    looks_up = True
    margin: ClassVar[float]

    def build_head(self, settings: ModelSettings, sizes: tuple[int, ...]) -> SequenceHead:
        return SequenceHead(settings, capped(settings, sizes))

    @staticmethod
    def similarity(question: Question) -> Tensor:
        """[B, B]: between each partly hidden row and each whole one."""
        raise NotImplementedError

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        partial, whole = self.head(encoded).chunk(2)
        similarity = self.similarity(question[: len(partial)])
        losses = contrastive_loss(distances(partial, whole), similarity, self.margin)
        # The one positive of a row weighs as much as all its negatives.
        own = torch.eye(len(partial), dtype=torch.bool, device=partial.device)
        return masked_mean(losses, own) + masked_mean(losses, ~own)

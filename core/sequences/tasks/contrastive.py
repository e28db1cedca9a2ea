"""What the three contrastive tasks share: the loss of Appendix C.3, and looking up in a pool.

The paper's loss pushes every other sequence out to one margin. A scored sequence is never in the pool, so the
lookup is then among sequences that training has made equally far. `model.lookup` offers two remedies:

- `graded` trains a pair's distance to be the error that the lookup is scored by;
- `per_term` does so for an embedding with a coordinate at each place, which starts as the log there, and
  lets a query say how much each place counts.

Shapes: B sequences, T = 50 places, E an embedding's size, M sequences in the pool.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from core.layers.linear import MLP
from core.sequences.arithmetic import interpolated_logs, log_size
from core.sequences.batch import Question
from core.sequences.data.arrays import TERMS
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


def weighted_distances(first: Tensor, weights: Tensor, second: Tensor) -> Tensor:
    """[B, M]: the root of the mean square of [B, T] less [M, T], under each row's `weights` [B, T]."""
    weights = weights / weights.sum(1, keepdim=True).clamp_min(1e-9)
    with torch.autocast(first.device.type, enabled=False):
        norms = torch.addmm((weights * first.square()).sum(1, keepdim=True), weights, second.square().T)
        return torch.addmm(norms, weights * first, second.T, alpha=-2).clamp_min(1e-4).sqrt()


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


class PlaceHead(nn.Module):
    """[B, 2T]: a log for each place, and then the weight of each."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.mlp = MLP([settings.width, *capped(settings, [2 * settings.width]), 2])

    def forward(self, encoded: Encoded) -> Tensor:
        view = encoded.view
        correction, interest = self.mlp(encoded.states).float().unbind(-1)
        logs = interpolated_logs(view) + correction
        return torch.cat([logs, interest.masked_fill(~view.present, -torch.inf).softmax(1)], 1)


class Lookup(Task):
    """Embeds a partly hidden sequence near its whole self."""

    pretraining_sizes = finetuning_sizes = (2000, 4000, 8000)
    looks_up = True
    margin: ClassVar[float]

    def __init__(self, settings: ModelSettings, finetuning: bool) -> None:
        super().__init__(settings, finetuning)
        self.kind = settings.lookup

    def build_head(self, settings: ModelSettings, sizes: tuple[int, ...]) -> nn.Module:
        if settings.lookup == "per_term":
            return PlaceHead(settings)
        return SequenceHead(settings, capped(settings, sizes))

    @staticmethod
    def similarity(question: Question) -> Tensor:
        """[B, B]: between each partly hidden row and each whole one."""
        raise NotImplementedError

    def distances(self, queries: Tensor, whole: Tensor) -> Tensor:
        """[B, M], between embeddings."""
        if self.kind == "per_term":
            return weighted_distances(queries[:, :TERMS], queries[:, TERMS:], whole[:, :TERMS])
        return distances(queries, whole)

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        partial, whole = self.head(encoded).chunk(2)
        asked, found = question[: len(partial)], self.distances(partial, whole)
        own = torch.eye(len(partial), dtype=torch.bool, device=partial.device)
        if self.kind == "margin":
            losses, others = contrastive_loss(found, self.similarity(asked), self.margin), ~own
        else:
            logs = log_size(asked.terms)
            errors = weighted_distances(logs, asked.hidden.float(), logs)
            # On a scale where near pairs count most, since only those are ever looked up.
            losses = (found.log1p() - errors.log1p()).square()
            others = ~own & (asked.lengths >= asked.lengths[:, None])
        # The one positive of a row weighs as much as all its negatives.
        return masked_mean(losses, own) + masked_mean(losses, others)

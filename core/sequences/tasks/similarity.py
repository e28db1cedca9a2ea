"""Similarity: sequences of the same classes lie close together. Answers are embeddings [B, E]."""

import torch
from torch import Tensor

from core.sequences.batch import Batch, Question
from core.sequences.encoder import Encoded
from core.sequences.scores import Score, Scores
from core.sequences.tasks.base import Solver, Task, masked_mean
from core.sequences.tasks.contrastive import TOP, contrastive_loss, distances

MARGIN = 1.0


def shared_classes(labels: Tensor) -> Tensor:
    """[B, B]: common classes over all classes of a pair. With one class each, the paper's indicator."""
    member = labels == 1
    return (member[:, None] & member).sum(2) / (member[:, None] | member).sum(2).clamp_min(1)


def draw_candidates(member: Tensor, count: int) -> Tensor:
    """[B, classes * count]: for each row, `count` other rows from each class of `member` [B, classes]."""
    columns = []
    for inside in member.T:
        rows, rank = inside.nonzero()[:, 0], inside.cumsum(0)[:, None] - 1
        picks = (
            torch.rand(len(member), count, dtype=torch.float64) * (len(rows) - inside.long())[:, None]
        ).long()
        columns.append(rows[picks + (inside[:, None] & (picks >= rank))])
    return torch.cat(columns, 1)


class Similarity(Task):
    pretraining_sizes = (2000, 50)
    finetuning_sizes = (100, 20)
    freezes_encoder = True

    @staticmethod
    def pose(batch: Batch) -> Question:
        return Question.about(batch, batch.labels)

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        points, labels = self.head(encoded), question.target
        losses = contrastive_loss(distances(points, points), shared_classes(labels), MARGIN)
        labelled = (labels >= 0).all(1)
        others = ~torch.eye(len(points), dtype=torch.bool, device=points.device)
        return masked_mean(losses, labelled[:, None] & labelled & others)

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        """A hit: one of the k nearest candidates was drawn from the query's class, one of its labels."""
        member = items.labels == 1
        if (member.sum(0) < 2).any():
            return {}
        points = solve(Similarity.pose(items).view)
        own_class = (torch.rand(member.shape) + member).argmax(1, keepdim=True)
        scores = {}
        for k in TOP:
            candidates = draw_candidates(member, k)
            # Shuffled, so that a tie favours no class.
            order = torch.rand(candidates.shape).argsort(1)
            gaps = (points[candidates.gather(1, order)] - points[:, None]).norm(dim=2)
            nearest = order.gather(1, gaps.argsort(dim=1, stable=True)[:, :k])
            scores[f"top{k}_accuracy"] = Score.mean((nearest // k == own_class).any(1), member.any(1))
        return scores

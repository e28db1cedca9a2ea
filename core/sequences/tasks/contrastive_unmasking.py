"""Unmasking by lookup. A solver gives the terms of the five nearest training sequences, [B, 5, T]."""

from torch import Tensor

from core.sequences.batch import Batch, Question
from core.sequences.scores import Scores
from core.sequences.tasks.base import Solver
from core.sequences.tasks.contrastive import Lookup, top_rmse, with_whole_copies
from core.sequences.tasks.unmasking import hide_at_random


class ContrastiveUnmasking(Lookup):
    margin = 10.0

    @staticmethod
    def pose(batch: Batch) -> Question:
        return with_whole_copies(hide_at_random(batch))

    @staticmethod
    def similarity(question: Question) -> Tensor:
        """The share of terms that were kept, with a row's own sequence; 0 with the others."""
        return (1 - question.hidden.sum(1) / question.lengths).diag_embed()

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        return top_rmse(solve, hide_at_random(items))

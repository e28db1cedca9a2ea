"""Continuation by lookup. A solver gives the terms of the five nearest training sequences, [B, 5, T]."""

from torch import Tensor

from core.sequences.batch import Batch, Question
from core.sequences.scores import Scores
from core.sequences.tasks.base import Solver
from core.sequences.tasks.continuation import at_each_horizon, hide_one_or_five
from core.sequences.tasks.contrastive import Lookup, top_rmse, with_whole_copies


class ContrastiveContinuation(Lookup):
    margin = 1.0
    full_length = scored_at_full_length = True

    @staticmethod
    def pose(batch: Batch) -> Question:
        return with_whole_copies(hide_one_or_five(batch))

    @staticmethod
    def similarity(question: Question) -> Tensor:
        """The share of the length for which the visible start of one row agrees with another."""
        agree = (question.terms[:, None] == question.terms) & ~question.hidden[:, None]
        return agree.cummin(2).values.sum(2) / question.lengths[:, None]

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        scores: Scores = {}
        for suffix, question in at_each_horizon(items):
            scores |= top_rmse(solve, question, suffix)
        return scores

"""Continuation: the next term, or the next five at once. Answers are a `Guess`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from core.sequences.arithmetic import log_size
from core.sequences.batch import Batch, Question, places
from core.sequences.encoder import Encoded
from core.sequences.heads import Guess, TermHead
from core.sequences.scores import Score, Scores
from core.sequences.settings import ModelSettings
from core.sequences.tasks.base import Solver, Task, masked_mean

MASK_LENGTH = 5
HORIZONS = {1: "", MASK_LENGTH: f"_{MASK_LENGTH}"}
"""How many terms are asked for, and the suffix of the metrics' names."""


def hide_last(batch: Batch, count: int | Tensor) -> Question:
    return Question.hiding(batch, (places(batch.terms) >= (batch.lengths - count)[:, None]) & batch.present)


def hide_one_or_five(batch: Batch) -> Question:
    five = (torch.rand(len(batch), device=batch.terms.device) < 0.5) & (batch.lengths >= 2 * MASK_LENGTH)
    return hide_last(batch, torch.where(five, MASK_LENGTH, 1))


def at_each_horizon(items: Batch) -> list[tuple[str, Question]]:
    """The suffix and the questions, about the sequences that are at least twice as long as the horizon."""
    usable = {count: items[items.lengths >= 2 * count] for count in HORIZONS}
    return [(HORIZONS[count], hide_last(rows, count)) for count, rows in usable.items() if len(rows)]


class Continuation(Task):
    # Table 3 ends in one log. Here each of five terms has a sign, a norm (unused) and a log.
    pretraining_sizes = finetuning_sizes = (2000, 4000, 3 * MASK_LENGTH)
    scored_at_full_length = scored_on_short = True
    pose = staticmethod(hide_one_or_five)

    def build_head(self, settings: ModelSettings, sizes: tuple[int, ...]) -> TermHead:
        return TermHead(settings, sizes, span=MASK_LENGTH, most_hidden=MASK_LENGTH)

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        terms = question.terms
        sign, _, log = self.head(encoded)
        errors = F.binary_cross_entropy_with_logits(sign, (terms < 0).float(), reduction="none")
        errors = errors + (log - log_size(terms)).square()
        return masked_mean(errors, question.hidden) + self.head.exact_loss(encoded, terms)

    def answer(self, encoded: Encoded) -> Guess:
        return self.head.guess(encoded, "mean")

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        scores = {}
        for suffix, question in at_each_horizon(items):
            guess: Guess = solve(question.view)
            errors = (guess.log - log_size(question.terms)).square()
            scores[f"log_mse{suffix}"] = Score.mean(errors, question.hidden)
            scores[f"exact{suffix}"] = Score.mean(guess.value == question.terms, question.hidden)
        return scores

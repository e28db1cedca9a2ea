"""Unmasking: the sign, norm and log of terms that are hidden at random. Answers are a `Guess`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from core.sequences.arithmetic import log_size, relative_size
from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import TERMS
from core.sequences.encoder import Encoded
from core.sequences.heads import Guess, TermHead
from core.sequences.scores import Score, Scores
from core.sequences.settings import ModelSettings
from core.sequences.tasks.base import Solver, Task, masked_mean

MASK_PROBABILITY = 0.25
MOST_HIDDEN = 16
"""Nine rows in ten have no more hidden terms than this."""


def hide_at_random(batch: Batch) -> Question:
    draws = torch.rand(batch.terms.shape, device=batch.terms.device)
    return Question.hiding(batch, (draws < MASK_PROBABILITY) & batch.present)


def true_norms(question: Question) -> Tensor:
    """Unlike the inputs' norms, these divide by the largest of all the terms."""
    return relative_size(question.terms * question.present)


class Unmasking(Task):
    pretraining_sizes = (2000, 1000)
    finetuning_sizes = (2000, 4000, 1000)
    scored_on_short = True
    pose = staticmethod(hide_at_random)

    def build_head(self, settings: ModelSettings, sizes: tuple[int, ...]) -> TermHead:
        return TermHead(settings, sizes, span=TERMS, most_hidden=MOST_HIDDEN)

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        terms = question.terms
        sign, norm, log = self.head(encoded)
        errors = (
            F.binary_cross_entropy_with_logits(sign, (terms < 0).float(), reduction="none")
            + (log - log_size(terms)).abs()
            + (norm - true_norms(question)).abs()
        )
        return masked_mean(errors, question.hidden) + self.head.exact_loss(encoded, terms)

    def answer(self, encoded: Encoded) -> Guess:
        return self.head.guess(encoded, "median")

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        question = hide_at_random(items)
        guess: Guess = solve(question.view)
        terms, hidden = question.terms, question.hidden
        scores = {
            "sign_accuracy": Score.mean(guess.negative == (terms < 0), hidden),
            "exact": Score.mean(guess.value == terms, hidden),
        }
        for name, found, true in (
            ("log", guess.log, log_size(terms)),
            ("norm", guess.norm, true_norms(question)),
        ):
            errors = (found - true).abs()
            scores[f"{name}_mae"] = Score.mean(errors, hidden)
            scores[f"{name}_re"] = Score.mean(errors / true, hidden & (terms != 0))
        return scores

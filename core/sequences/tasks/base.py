"""What a task is: how it poses questions, its head and loss, and how answers to it are scored.

Scoring takes any solver, so a model and a baseline meet the same questions and the same metrics.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from torch import Tensor, nn

from core.sequences.batch import Batch, Question, View
from core.sequences.encoder import Encoded
from core.sequences.heads import SequenceHead
from core.sequences.scores import Score, Scores
from core.sequences.settings import ModelSettings

Solver = Callable[[View], Any]
"""Answers to questions, on the host. Each task says what its answers are."""


class Task(nn.Module):
    pretraining_sizes: ClassVar[tuple[int, ...]]
    finetuning_sizes: ClassVar[tuple[int, ...]]
    """The head's layers, from Table 3."""
    full_length: ClassVar[bool] = False
    """Whether it trains on 50-term sequences only."""
    scored_at_full_length: ClassVar[bool] = False
    """Whether a study scores it on 50-term sequences only."""
    scored_on_short: ClassVar[bool] = False
    """Whether it is also scored on OEIS's short sequences."""
    looks_up: ClassVar[bool] = False
    """Whether it is scored by the nearest sequences of a pool. Its answers are then embeddings."""
    freezes_encoder: ClassVar[bool] = False

    def __init__(self, settings: ModelSettings, finetuning: bool) -> None:
        super().__init__()
        self.head = self.build_head(settings, self.finetuning_sizes if finetuning else self.pretraining_sizes)

    def build_head(self, settings: ModelSettings, sizes: tuple[int, ...]) -> Any:
        return SequenceHead(settings, sizes)

    @staticmethod
    def pose(batch: Batch) -> Question:
        """Training questions, with fixed shapes and nothing that waits for the device."""
        raise NotImplementedError

    def loss(self, encoded: Encoded, question: Question) -> Tensor:
        raise NotImplementedError

    def answer(self, encoded: Encoded) -> Any:
        """A tensor, or a named tuple of them, with a row for each question."""
        return self.head(encoded)

    @staticmethod
    def score(solve: Solver, items: Batch) -> Scores:
        """The caller fixes the random state, so that every solver is asked the same."""
        raise NotImplementedError

    @staticmethod
    def averages(scores: Mapping[str, Score]) -> Scores:
        """Metrics that are computed from the others, after any mixing of splits."""
        return {}


def masked_mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp_min(1)

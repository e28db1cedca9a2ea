"""Sequences as tensors, and the questions that tasks make of them.

Shapes: B sequences, T = 50 places, C = 10 classes.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from core.sequences.data.arrays import TERMS, Sequences


def places(like: Tensor) -> Tensor:
    """[T]: 0, 1, 2, ... on the device of `like`."""
    return torch.arange(TERMS, device=like.device)


@dataclass(frozen=True)
class Rows:
    """Tensors that share their first dimension."""

    terms: Tensor
    """int64 [B, T]. What lies past a sequence's length means nothing."""
    lengths: Tensor

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(*(tensor[rows] for tensor in vars(self).values()))

    def to(self, device: torch.device | str) -> Self:
        return type(self)(*(tensor.to(device) for tensor in vars(self).values()))

    def chunks(self, size: int) -> list[Self]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    @classmethod
    def join(cls, *parts: Self) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def present(self) -> Tensor:
        """bool [B, T]"""
        return places(self.lengths) < self.lengths[:, None]


@dataclass(frozen=True)
class Batch(Rows):
    labels: Tensor
    """int8 [B, C]: 1, 0, or -1 for unknown."""
    complexity: Tensor
    """[B, 3]: NaN where no formula is known."""
    hidden: Tensor
    """bool [B, T]: hidden from every task. A prefix ends in one such place, or it would look finite."""

    @classmethod
    def of(cls, sequences: Sequences, device: torch.device | str = "cpu") -> Self:
        arrays = (sequences.terms, sequences.lengths, sequences.labels, sequences.complexity)
        terms, lengths, labels, complexity = (torch.from_numpy(array).to(device) for array in arrays)
        hidden = terms.new_zeros(1, 1, dtype=torch.bool).expand_as(terms)
        return cls(terms, lengths, labels, complexity, hidden)

    def full_length(self) -> Self:
        return self[self.lengths == TERMS]


@dataclass(frozen=True)
class Question(Rows):
    hidden: Tensor
    """bool [B, T]: present terms that the model mustn't see."""
    target: Tensor
    """Whatever the task's loss needs, with B rows."""

    @classmethod
    def about(cls, batch: Batch, target: Tensor) -> Self:
        """The whole of each sequence."""
        return cls(batch.terms, batch.lengths, batch.hidden, target)

    @classmethod
    def hiding(cls, batch: Batch, hidden: Tensor) -> Self:
        return cls(batch.terms, batch.lengths, hidden | batch.hidden, batch.terms)

    @property
    def view(self) -> "View":
        return View.of(self.terms, self.lengths, self.hidden)


@dataclass(frozen=True)
class View(Rows):
    """All that a model or a baseline may know: `terms` is zero wherever `visible` is false."""

    hidden: Tensor
    visible: Tensor

    @classmethod
    def of(cls, terms: Tensor, lengths: Tensor, hidden: Tensor) -> Self:
        visible = (places(lengths) < lengths[:, None]) & ~hidden
        return cls(terms * visible, lengths, hidden, visible)

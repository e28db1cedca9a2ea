"""Encoded expressions on the device, and batches drawn from them without waiting for the host.

Batches are plain random draws, and their tokens are packed end to end. So nothing is grouped by length, and
the only padding is the little that rounds a batch's total up to one of a few sizes on a GPU.

Shapes: N expressions, F their tokens in all, B expressions in a batch, T packed tokens, S steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from core.integration.encodings.base import END, Encoding
from core.integration.expressions.tree import Token
from core.layers.layout import Layout

_ALIGNMENT = 16
_SPREADS_IN_A_BUCKET = 1.5
"""The first bucket then holds nine batches in ten, and a run meets about three buckets."""


class Tokens(NamedTuple):
    """Vocabulary entries, and the numbers beside them where the encoding has values."""

    ids: Tensor
    values: Tensor | None

    def at(self, index: Any) -> "Tokens":
        return Tokens(self.ids[index].long(), None if self.values is None else self.values[index])


class Packed(NamedTuple):
    layout: Layout
    places: Tensor  # [T], in `Expressions.tokens`


class Expressions:
    """Expressions end to end, with `END` before the first and after each one.

    So the token before any place is the decoder's input for it, at the start of an expression too.
    """

    def __init__(self, ids: np.ndarray, values: np.ndarray | None, device: str | torch.device) -> None:
        """`ids` and `values` are [F], and `END` follows each expression."""
        self.lengths = torch.from_numpy(np.diff(np.flatnonzero(ids == END), prepend=-1))  # [N], on the host
        self.longest = int(self.lengths.max())
        margins = (1, self.longest)  # A batch's filler reads past its expressions' ends.
        self.tokens = Tokens(
            torch.from_numpy(np.pad(ids, margins, constant_values=END)).to(device),
            None if values is None else torch.from_numpy(np.pad(values, margins)).to(device),
        )
        self._lengths = self.lengths.to(device)
        self._starts = self._lengths.cumsum(0) - self._lengths + 1
        self._steps = torch.arange(self.longest, device=device)

    @classmethod
    def encode(
        cls, expressions: Sequence[Sequence[Token]], encoding: Encoding, device: str | torch.device
    ) -> "Expressions":
        tokens = [token for expression in expressions for token in (*expression, None)]
        ids, values, _ = spell_out(tokens, encoding)
        return cls(ids, values if encoding.has_values else None, device)

    def __len__(self) -> int:
        return len(self.lengths)

    def pack(self, rows: Tensor, capacity: int | None = None) -> Packed:
        """Without a `capacity`, the shapes fit the rows exactly, which on a GPU means waiting for it."""
        lengths = self._lengths[rows]
        if capacity is None:
            layout = Layout(lengths, int(lengths.max()), int(lengths.sum()))
        else:
            layout = Layout(lengths, self.longest, capacity)
        return Packed(layout, layout.pack(self._starts[rows][:, None] + self._steps[: layout.length]))

    def by_length(self, tokens: int) -> list[Tensor]:
        """All the rows, in batches of like length that each pad to about `tokens` at most."""
        lengths, order = self.lengths.sort(descending=True, stable=True)
        batches, start = [], 0
        while start < len(order):
            end = start + max(1, tokens // max(int(lengths[start]), _ALIGNMENT))
            batches.append(order[start:end].to(self._lengths.device))
            start = end
        return batches


def spell_out(
    tokens: Sequence[Token | None], encoding: Encoding
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ids and values that spell the tokens, and how many of them each token takes. None is `END`."""
    spellings = [[END] if token is None else encoding.encode(token) for token in tokens]
    sizes = np.array([len(spelling) for spelling in spellings])
    ids = np.array([entry for spelling in spellings for entry in spelling], dtype=np.int16)
    values = [token if encoding.has_values and isinstance(token, int) else 0 for token in tokens]
    return ids, np.array(values, dtype=np.float32).repeat(sizes), sizes


@dataclass(frozen=True)
class Pairs:
    integrands: Expressions
    antiderivatives: Expressions

    def __len__(self) -> int:
        return len(self.integrands)

    def buckets(self, rows: Tensor) -> list[tuple[int, ...]]:
        """For each batch of `rows` [S, B], how many source and target tokens its tensors hold.

        A batch's total is close to normal, so the sizes go up from its mean in steps of its spread.
        """
        batch = rows.shape[1]
        lengths = torch.stack([self.integrands.lengths, self.antiderivatives.lengths], dim=1).double()
        mean = lengths.mean(0) * batch
        step = (lengths.std(0, correction=0) * batch**0.5 * _SPREADS_IN_A_BUCKET).clamp(min=1)
        steps = ((lengths[rows].sum(1) - mean) / step).amax(1, keepdim=True).ceil().clamp(min=1)
        sizes = ((mean + steps * step) / _ALIGNMENT).ceil().long() * _ALIGNMENT
        return [tuple(size) for size in sizes.tolist()]

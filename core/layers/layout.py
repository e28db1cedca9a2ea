"""Where the real tokens of a padded batch are, so that no layer spends work on padding.

Shapes: B sequences, L their padded length, T packed tokens.
"""

from functools import cached_property

import torch
from torch import Tensor

from core.layers.products import recurring_size


class Layout:
    """Moves a batch between its padded form [B, L, ...] and its packed form [T, ...].

    On a CPU, T is the number of real tokens, rounded up a little. A GPU needs shapes that the host knows,
    so there T is `capacity`, which must be at least the sum of the lengths, or else B * L. The spare rows
    are filler.
    """

    def __init__(self, lengths: Tensor, length: int, capacity: int | None = None) -> None:
        """`lengths` [B] are between 1 and `length`. Padding follows the real tokens."""
        self.lengths = lengths.contiguous()
        self.length = length
        if lengths.is_cpu:
            capacity = recurring_size(int(lengths.sum()))
        self.tokens = len(lengths) * length if capacity is None else min(capacity, len(lengths) * length)

    @cached_property
    def keep(self) -> Tensor:
        """[B, L]: True at real tokens."""
        return torch.arange(self.length, device=self.lengths.device) < self.lengths[:, None]

    @cached_property
    def ends(self) -> Tensor:
        """[B]: one past each sequence's last packed row."""
        return self.lengths.cumsum(0)

    @cached_property
    def real(self) -> Tensor:
        """[T]: False at filler, which a loss must leave out."""
        return torch.arange(self.tokens, device=self.lengths.device) < self.ends[-1]

    @cached_property
    def positions(self) -> Tensor:
        """[T]: each token's place in its sequence."""
        return self._places % self.length

    @cached_property
    def _places(self) -> Tensor:
        """[T]: each packed row's place in the flattened batch. Filler takes places of padding, each once."""
        return self.keep.flatten().byte().argsort(descending=True, stable=True)[: self.tokens]

    def pack(self, padded: Tensor) -> Tensor:
        """[B, L, ...] to [T, ...]. Filler holds whatever the padding held, which must be finite."""
        return padded.flatten(0, 1).index_select(0, self._places)

    def unpack(self, packed: Tensor) -> Tensor:
        """[T, ...] to [B, L, ...], with zeros at padding."""
        packed = packed * self.real.view(-1, *[1] * (packed.dim() - 1))
        padded = packed.new_zeros(len(self.lengths) * self.length, *packed.shape[1:])
        return padded.index_copy_(0, self._places, packed).unflatten(0, (-1, self.length))

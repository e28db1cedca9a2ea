"""Numbers as real values: their scale, and the paper's regression head (its figures 4 to 6).

Shapes: T tokens, D the model's width.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from core.layers.linear import MLP


class Scale(NamedTuple):
    squash: Callable[[Tensor], Tensor]
    restore: Callable[[Tensor], Tensor]


# Each takes 3000, the corpus's largest number, to about 9, so that one loss weight suits them all.
SCALES = {
    "asinh": Scale(torch.asinh, torch.sinh),
    "sqrt": Scale(lambda n: n.sign() * n.abs().sqrt() / 6, lambda y: 36 * y * y.abs()),
    "linear": Scale(lambda n: n / 333, lambda y: 333 * y),
}


class ValueHead(nn.Module):
    def __init__(self, width: int, scale: Scale, largest: int) -> None:
        super().__init__()
        self.layers = MLP([width, width, width, 1])
        self.scale = scale
        self.largest = largest

    def squared_errors(self, hidden: Tensor, numbers: Tensor) -> Tensor:
        """[T], from `hidden` [T, D] and the true `numbers` [T]."""
        return (self.layers(hidden)[:, 0] - self.scale.squash(numbers)).square()

    def numbers(self, hidden: Tensor) -> Tensor:
        """[T]: the nearest whole numbers, which are also what the decoder is fed next."""
        return (
            self.scale.restore(self.layers(hidden)[:, 0])
            .nan_to_num()
            .clamp(-self.largest, self.largest)
            .round()
        )

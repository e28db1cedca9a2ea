"""Linear layers, and the heads made of them."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from core.layers.products import Product, suits_onednn


class Linear(nn.Linear):
    """A linear layer that runs in the training precision. Use `nn.Linear` where float32 matters."""

    def forward(self, x: Tensor) -> Tensor:
        if suits_onednn(x, self.weight):
            return Product.apply(x, self.weight, self.bias)
        return super().forward(x)


class MLP(nn.Module):
    """Linear layers with ReLU between them. `sizes` are the input's, the hidden layers' and the output's.

    The last layer works in float32: bf16 has three digits, too few for a regression's output.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(Linear(*pair) for pair in pairwise(sizes[:-1]))
        self.output = nn.Linear(sizes[-2], sizes[-1])

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x).relu()
        with torch.autocast(x.device.type, enabled=False):
            return self.output(x.float())

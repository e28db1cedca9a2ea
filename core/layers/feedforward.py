"""The feed-forward block: linear, ReLU, dropout, linear. It holds most of a step's arithmetic.

Shapes: T packed tokens, D the model's width, F the hidden width.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from core.layers import fused
from core.layers.dropout import Noise
from core.layers.linear import Linear
from core.layers.products import product

CHUNK_ELEMENTS = 2**20
"""How much of the hidden layer a CPU works on at a time: few enough to stay in its cache."""


class FeedForward(nn.Module):
    """The output's bias is in the `Join` that follows."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up = Linear(width, hidden, bias=False)
        self.bias = nn.Parameter(torch.empty(hidden))
        self.down = Linear(hidden, width, bias=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = self.up.in_features**-0.5
        nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, x: Tensor, noise: Noise) -> Tensor:
        if fused.applies(x):
            from core.layers.kernels.feedforward import FusedFeedForward

            return FusedFeedForward.apply(x, self.up.weight, self.bias, self.down.weight, noise)
        if x.is_cpu and fused.way != "mirror" and not torch.is_autocast_enabled("cpu"):
            return _Chunked.apply(
                x, self.up.weight, self.bias, self.down.weight, noise, torch.is_grad_enabled()
            )
        return self.down(noise.drop(nn.functional.linear(x, self.up.weight, self.bias).relu()))


class _Chunked(torch.autograd.Function):
    """The block on a CPU, some rows at a time.

    Only the hidden layer is kept: an element passes a gradient exactly when it is above zero, so there is
    no mask to store. Dropout's scale is applied on the narrow side.
    """

    @staticmethod
    def forward(
        context: Any, x: Tensor, up: Tensor, bias: Tensor, down: Tensor, noise: Noise, learning: bool
    ) -> Tensor:
        rows = _rows_in_a_chunk(len(x), len(up))
        outputs, kept = [], []
        for x_part in x.split(rows):
            hidden = product(x_part, up, bias, relu=True)
            if noise.threshold:
                np.multiply(hidden.numpy(), noise.keep(hidden.shape), out=hidden.numpy())
            outputs.append(product(hidden, down))
            if learning:
                kept.append(hidden)
        context.save_for_backward(x, up, down, *kept)
        context.scale, context.rows = noise.scale, rows
        return torch.cat(outputs).mul_(noise.scale)

    @staticmethod
    def backward(context: Any, d_output: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None, None]:
        x, up, down, *kept = context.saved_tensors
        # Both weights' gradients are summed as [D, F], so that only narrow matrices are transposed.
        d_x, d_up, d_down = [], torch.zeros_like(down), torch.zeros_like(down)
        d_bias = up.new_zeros(len(up))
        parts = (tensor.split(context.rows) for tensor in (x, d_output * context.scale))
        for hidden, x_part, d_output_part in zip(kept, *parts, strict=True):
            d_down += product(d_output_part.T, hidden.T)
            d_hidden = product(d_output_part, down.T)
            torch.ops.aten.threshold_backward.grad_input(d_hidden, hidden, 0, grad_input=d_hidden)
            d_bias += d_hidden.sum(0)
            d_up += product(x_part.T, d_hidden.T)
            d_x.append(product(d_hidden, up.T))
        return torch.cat(d_x), d_up.T, d_bias, d_down, None, None


def _rows_in_a_chunk(tokens: int, hidden: int) -> int:
    """Even chunks, since a short last one would read all the weights for little work."""
    chunks = max(1, round(tokens * hidden / CHUNK_ELEMENTS))
    return max(1, -(-tokens // chunks))

"""Where a branch rejoins the residual stream: bias, dropout, sum and layer norm."""

import torch
from torch import Tensor, nn

from core.layers import fused
from core.layers.dropout import Noise


class Join(nn.Module):
    """Gives the new stream, and the normed input of the next branch.

    Post-norm and pre-norm stacks differ only in what the stream carries on: the normed sum, or the sum.
    """

    def __init__(self, width: int, carry_sum: bool) -> None:
        super().__init__()
        self.carry_sum = carry_sum
        self.bias = nn.Parameter(torch.zeros(width))
        self.norm = nn.LayerNorm(width)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.bias)

    def forward(self, stream: Tensor, branch: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
        if fused.applies(stream):
            from core.layers.kernels.join import FusedJoin

            weights = self.bias, self.norm.weight, self.norm.bias
            return FusedJoin.apply(stream, branch, *weights, self.norm.eps, self.carry_sum, noise)
        total = stream + noise.drop(branch + self.bias)
        normed = self.norm(total)
        return total if self.carry_sum else normed, normed

"""The sinusoidal positions of Vaswani et al. (2017)."""

import torch
from torch import Tensor, nn


class Sinusoids(nn.Module):
    """From positions below `length`, of any shape, to vectors: sines at even places, cosines at odd."""

    table: Tensor

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        angles = torch.outer(torch.arange(length), 10_000.0 ** (-torch.arange(0, width, 2) / width))
        table = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]
        self.register_buffer("table", table.contiguous(), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        return self.table[positions]

"""Encoder and decoder stacks over packed tokens."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.layers.layout import Layout


@dataclass
class Cache:
    memory: Tensor
    keep: Tensor
    past: Tensor

    @property
    def length(self) -> int:
        return self.past.shape[1]

    def reorder(self, rows: Tensor) -> None:
        self.memory, self.keep, self.past = self.memory[rows], self.keep[rows], self.past[rows]


class Encoder(nn.Module):
    def __init__(self, *, width: int, heads: int, ff: int, layers: int, dropout: float, pre_norm: bool = False) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.TransformerEncoderLayer(width, heads, ff, dropout, batch_first=True, norm_first=pre_norm) for _ in range(layers))
        self.norm = nn.LayerNorm(width) if pre_norm else nn.Identity()
        for m in self.modules():
            if isinstance(m, nn.MultiheadAttention):
                m.reset_parameters = m._reset_parameters

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        x = layout.unpack(x)
        for block in self.blocks:
            x = block(x, src_key_padding_mask=~layout.keep)
        return layout.pack(self.norm(x))


class Decoder(nn.Module):
    def __init__(self, *, width: int, heads: int, ff: int, layers: int, dropout: float, pre_norm: bool = False) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.TransformerDecoderLayer(width, heads, ff, dropout, batch_first=True, norm_first=pre_norm) for _ in range(layers))
        self.norm = nn.LayerNorm(width) if pre_norm else nn.Identity()
        for m in self.modules():
            if isinstance(m, nn.MultiheadAttention):
                m.reset_parameters = m._reset_parameters

    def _run(self, x: Tensor, memory: Tensor, keep: Tensor) -> Tensor:
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).triu(1)
        for block in self.blocks:
            x = block(x, memory, tgt_mask=future, memory_key_padding_mask=~keep)
        return self.norm(x)

    def forward(self, x: Tensor, layout: Layout, memory: Tensor, memory_layout: Layout) -> Tensor:
        return layout.pack(self._run(layout.unpack(x), memory_layout.unpack(memory), memory_layout.keep))

    def start(self, memory: Tensor, memory_layout: Layout) -> Cache:
        padded = memory_layout.unpack(memory)
        return Cache(padded, memory_layout.keep, padded[:, :0])

    def step(self, x: Tensor, cache: Cache) -> Tensor:
        cache.past = torch.cat([cache.past, x[:, None]], 1)
        return self._run(cache.past, cache.memory, cache.keep)[:, -1]

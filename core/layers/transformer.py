"""Encoder and decoder stacks over packed tokens. They compute what `torch.nn`'s layers do.

Shapes: T packed tokens, D the width, B rows being decoded.
"""

from typing import Any

import torch
from torch import Tensor, nn

from core.layers.attention import CrossAttention, SelfAttention
from core.layers.cache import Cache
from core.layers.dropout import Dropout, Noise
from core.layers.feedforward import FeedForward
from core.layers.join import Join
from core.layers.layout import Layout
from core.layers.sight import Sight


class Block(nn.Module):
    """Self-attention, in a decoder cross-attention, then the feed-forward block."""

    def __init__(self, width: int, heads: int, ff: int, *, decodes: bool, pre_norm: bool, last: bool) -> None:
        super().__init__()
        self.attention = SelfAttention(width, heads)
        self.attention_join = Join(width, carry_sum=pre_norm)
        if decodes:
            self.cross = CrossAttention(width, heads)
            self.cross_join = Join(width, carry_sum=pre_norm)
        self.feed_forward = FeedForward(width, ff)
        # The last norm of a pre-norm stack is the one on its output.
        self.feed_forward_join = Join(width, carry_sum=pre_norm and not last)


class _Stack(nn.Module):
    decodes: bool

    def __init__(
        self, *, width: int, heads: int, ff: int, layers: int, dropout: float, pre_norm: bool = False
    ) -> None:
        super().__init__()
        self.entry_norm = nn.LayerNorm(width) if pre_norm else nn.Identity()
        self.dropout = Dropout(dropout)
        self.blocks: Any = nn.ModuleList(
            Block(width, heads, ff, decodes=self.decodes, pre_norm=pre_norm, last=place == layers - 1)
            for place in range(layers)
        )


class Encoder(_Stack):
    decodes = False

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        """[T, D] to [T, D], in float32."""
        noise, own = self.dropout.noise(x.device), Sight(layout, layout)
        stream = x.float()
        x = self.entry_norm(stream)
        for block in self.blocks:
            stream, x = block.attention_join(stream, block.attention(x, own, noise), noise)
            stream, x = block.feed_forward_join(stream, block.feed_forward(x, noise), noise)
        return stream


class Decoder(_Stack):
    decodes = True

    def forward(self, x: Tensor, layout: Layout, memory: Tensor, memory_layout: Layout) -> Tensor:
        """[T, D] to [T, D], in float32. Each token sees the earlier ones, and its source's memory."""
        noise = self.dropout.noise(x.device)
        own, across = Sight(layout, layout, causal=True), Sight(layout, memory_layout)
        if x.is_cuda and torch.is_autocast_enabled("cuda"):
            memory = memory.to(torch.get_autocast_dtype("cuda"))  # Once, not once a block.
        stream = x.float()
        x = self.entry_norm(stream)
        for block in self.blocks:
            stream, x = block.attention_join(stream, block.attention(x, own, noise), noise)
            stream, x = block.cross_join(stream, block.cross(x, memory, across, noise), noise)
            stream, x = block.feed_forward_join(stream, block.feed_forward(x, noise), noise)
        return stream

    def start(self, memory: Tensor, memory_layout: Layout) -> Cache:
        """Begin decoding, with one row for each source."""
        memories = [block.cross.remember(memory, memory_layout).contiguous() for block in self.blocks]
        return Cache(memory_layout.keep, memories)

    def step(self, x: Tensor, cache: Cache) -> Tensor:
        """Give each row one more token, [B, D], without dropout."""
        quiet = Noise(0.0, x.device)
        stream = x.float()
        x = self.entry_norm(stream)
        for place, block in enumerate(self.blocks):
            stream, x = block.attention_join(stream, block.attention.step(x, cache, place), quiet)
            stream, x = block.cross_join(stream, block.cross.step(x, cache, place), quiet)
            stream, x = block.feed_forward_join(stream, block.feed_forward(x, quiet), quiet)
        return stream

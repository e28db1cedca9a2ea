"""Multi-head attention over packed tokens.

Shapes: B sequences, H heads, Q queries, K keys, E a head's width, D the model's, T packed tokens.
"""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from core.errors import InputError
from core.layers import fused
from core.layers.cache import Cache
from core.layers.dropout import Noise
from core.layers.layout import Layout
from core.layers.linear import Linear
from core.layers.sight import Sight


class Attention(nn.Module):
    """What self- and cross-attention share. The output's bias is in the `Join` that follows."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise InputError(f"{heads} heads don't divide the width {width}")
        self.width, self.heads = width, heads
        self.output = Linear(width, width, bias=False)

    def _reset(self, *projections: Linear) -> None:
        """As `nn.MultiheadAttention` does: Xavier's range for the three projections taken together."""
        bound = math.sqrt(6 / (4 * self.width))
        for projection in projections:
            nn.init.uniform_(projection.weight, -bound, bound)
            nn.init.zeros_(projection.bias)

    def _mix(self, own: Tensor, other: Tensor | None, sight: Sight, noise: Noise) -> Tensor:
        """`own` holds queries, keys and values; or the queries alone, with keys and values in `other`."""
        if fused.applies(own):
            from core.layers.kernels.attention import FusedAttention

            return self.output(FusedAttention.apply(own, other, sight, self.heads, noise))
        groups = [self._split(group).unbind() for group in sight.pad_queries(own)]
        if other is not None:
            memories = map(self._split, sight.pad_keys(other))
            groups = [(*query, *memory) for query, memory in zip(groups, memories, strict=True)]
        noises = noise.for_attention(sight.query_rows, self.heads)
        mixed = [
            _attend(query, key, value, mask, its_noise)
            for (query, key, value), mask, its_noise in zip(groups, sight.masks, noises, strict=True)
        ]
        return self.output(sight.pack(mixed))

    def _split(self, x: Tensor) -> Tensor:
        """[B, K, n * D] to [n, B, H, K, E]."""
        return x.unflatten(-1, (-1, self.heads, self.width // self.heads)).permute(2, 0, 3, 1, 4)


class SelfAttention(Attention):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.query_key_value = Linear(width, 3 * width)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self._reset(self.query_key_value)

    def forward(self, x: Tensor, sight: Sight, noise: Noise) -> Tensor:
        return self._mix(self.query_key_value(x), None, sight, noise)

    def step(self, x: Tensor, cache: Cache, block: int) -> Tensor:
        """For one more token [B, D]."""
        projected = self.query_key_value(x).unflatten(1, (3, self.heads, -1))
        key, value = cache.extend(block, projected[:, 1:])
        return self.output(_attend(projected[:, 0, :, None], key, value)[:, 0])


class CrossAttention(Attention):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.query = Linear(width, width)
        self.key_value = Linear(width, 2 * width)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self._reset(self.query, self.key_value)

    def forward(self, x: Tensor, memory: Tensor, sight: Sight, noise: Noise) -> Tensor:
        return self._mix(self.query(x), self.key_value(memory), sight, noise)

    def remember(self, memory: Tensor, source: Layout) -> Tensor:
        """The memory's keys and values, [2, B, H, K, E]."""
        return self._split(source.unpack(self.key_value(memory)))

    def step(self, x: Tensor, cache: Cache, block: int) -> Tensor:
        """For one more token [B, D]. The rows of a source are so many queries of the same keys."""
        (query,) = self._split(cache.by_source(self.query(x)))
        key, value = cache.memories[block]
        return self.output(cache.by_row(_attend(query, key, value, cache.keep[:, None, None])))


def _attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, noise: Noise | None = None
) -> Tensor:
    """[B, Q, D] from queries [B, H, Q, E] and keys and values [B, H, K, E]."""
    if mask is None or noise is None or not noise.threshold:
        mixed = F.scaled_dot_product_attention(query, key, value, mask)
    else:
        scores = mask.add(query @ key.mT, alpha=query.shape[-1] ** -0.5)
        mixed = noise.drop(scores.softmax(-1)) @ value
    return mixed.transpose(1, 2).flatten(2)

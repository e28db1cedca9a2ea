"""Which keys each query may see, and how they are padded for plain attention.

Attention's cost is the square of the padded length, and a batch's longest sequence is often four times its
mean. So a CPU pads a few groups of like length, each on its own.

Shapes: B sequences, G those of one group, Q and K its padded lengths, T packed tokens.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from core.layers.layout import Layout

GROUP_COST = 4000
"""The calls that one more group needs take as long as about so many pairs of a query and a key."""


class Group(NamedTuple):
    sequences: Tensor
    queries: int
    keys: int


@dataclass(frozen=True)
class Sight:
    """The tokens of `layout` attend to those of the same sequence in `source`."""

    layout: Layout
    source: Layout
    causal: bool = False

    def pad_queries(self, packed: Tensor) -> list[Tensor]:
        """[T, n] to [G, Q, n] for each group. Padding repeats other rows."""
        return _gather(packed, self.query_rows)

    def pad_keys(self, packed: Tensor) -> list[Tensor]:
        return _gather(packed, self._key_rows)

    def pack(self, outputs: list[Tensor]) -> Tensor:
        """[G, Q, n] for each group to [T, n]."""
        return torch.cat([output.flatten(0, 1) for output in outputs]).index_select(0, self._output_rows)

    @cached_property
    def masks(self) -> list[Tensor]:
        """What is added to each group's scores [G, heads, Q, K]."""
        masks = []
        for group in self._groups:
            places = torch.arange(group.keys, device=group.sequences.device)
            # A real token's earlier tokens are all real, so a causal mask hides padding too.
            seen = (
                places[:, None] + 1 if self.causal else self.source.lengths[group.sequences].view(-1, 1, 1, 1)
            )
            masks.append(torch.where(places < seen, 0.0, -math.inf))
        return masks

    @cached_property
    def _groups(self) -> list[Group]:
        queries, keys = self.layout.lengths, self.source.lengths
        if not queries.is_cpu:
            return [
                Group(
                    torch.arange(len(queries), device=queries.device), self.layout.length, self.source.length
                )
            ]
        parts = map(torch.from_numpy, like_sizes(torch.maximum(queries, keys).numpy()))
        return [Group(part, int(queries[part].max()), int(keys[part].max())) for part in parts]

    @cached_property
    def query_rows(self) -> list[Tensor]:
        return [_rows(self.layout, group.sequences, group.queries) for group in self._groups]

    @cached_property
    def _key_rows(self) -> list[Tensor]:
        return [_rows(self.source, group.sequences, group.keys) for group in self._groups]

    @cached_property
    def _output_rows(self) -> Tensor:
        """[T]: where each packed token lies in the groups' padded outputs, laid end to end."""
        firsts, total = torch.empty_like(self.layout.ends), 0
        for sequences, length, _ in self._groups:
            firsts[sequences] = total + length * torch.arange(len(sequences), device=firsts.device)
            total += length * len(sequences)
        places = firsts[:, None] + torch.arange(self.layout.length, device=firsts.device)
        return self.layout.pack(places).clamp(max=total - 1)


def like_sizes(sizes: np.ndarray) -> list[np.ndarray]:
    """The places of `sizes`, in the groups that cost least when each is padded to its largest."""
    distinct, counts = np.unique(sizes, return_counts=True)
    below = np.concatenate([[0], counts.cumsum()])
    costs, starts = np.zeros(len(below)), [0]
    for end, size in enumerate(distinct.tolist(), 1):
        options = costs[:end] + (below[end] - below[:end]) * size**2 + GROUP_COST
        starts.append(int(options.argmin()))
        costs[end] = options[starts[end]]
    cuts = [starts[-1]]
    while cuts[-1]:
        cuts.append(starts[cuts[-1]])
    return np.split(sizes.argsort(kind="stable"), below[cuts[-2::-1]])


def _rows(layout: Layout, sequences: Tensor, length: int) -> Tensor:
    firsts = (layout.ends - layout.lengths)[sequences]
    return (firsts[:, None] + torch.arange(length, device=firsts.device)).clamp(max=layout.tokens - 1)


def _gather(packed: Tensor, rows: list[Tensor]) -> list[Tensor]:
    # One gather for all the groups, since each one's gradient would be as large as `packed`.
    gathered = packed.index_select(0, torch.cat([part.flatten() for part in rows]))
    parts = gathered.split([part.numel() for part in rows])
    return [part.unflatten(0, where.shape) for part, where in zip(parts, rows, strict=True)]

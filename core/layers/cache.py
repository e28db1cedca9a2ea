"""What a decoder keeps from token to token. Decoding is quick as far as little of it is copied.

Shapes: B sources, K a source's padded length, R rows being decoded, M the most rows of one source, L tokens
so far, H heads of width E, D = H * E.
"""

import torch
from torch import Tensor


class Cache:
    def __init__(self, keep: Tensor, memories: list[Tensor]) -> None:
        self.keep = keep
        """[B, K]: True at the sources' real tokens."""
        self.memories = memories
        """Each block's keys and values of the sources, [2, B, H, K, E]. A source's rows share them."""
        self._pasts: list[Tensor | None] = [None] * len(memories)  # [L, R, 2, H, E]
        self._parents = self._owners = self._seats = torch.arange(len(keep), device=keep.device)
        self._most = 1

    def reorder(self, rows: Tensor) -> None:
        """Go on with these rows, repeated or left out at will. A source's rows are best kept together."""
        self._parents = self._parents[rows]
        sources, self._owners, counts = self._owners[rows].unique_consecutive(
            return_inverse=True, return_counts=True
        )
        if not torch.equal(sources, torch.arange(len(self.keep), device=rows.device)):
            self.keep = self.keep[sources]
            self.memories = [memory.index_select(1, sources) for memory in self.memories]
        self._most = int(counts.max())
        ranks = torch.arange(len(rows), device=rows.device) - (counts.cumsum(0) - counts)[self._owners]
        self._seats = self._owners * self._most + ranks

    def extend(self, block: int, newest: Tensor) -> Tensor:
        """Add one token's keys and values [R, 2, H, E] to a block's. Gives all of them, [2, R, H, L, E]."""
        past = self._pasts[block]
        whole = newest.new_empty(1 if past is None else len(past) + 1, *newest.shape)
        if past is not None:
            torch.index_select(past, 1, self._parents, out=whole[:-1])
        whole[-1] = newest
        self._pasts[block] = whole
        if block == len(self._pasts) - 1:
            self._parents = torch.arange(len(newest), device=newest.device)
        return whole.permute(2, 1, 3, 0, 4)

    def by_source(self, x: Tensor) -> Tensor:
        """[R, D] to [B, M, D]."""
        seated = x.new_zeros(len(self.keep) * self._most, x.shape[1])
        return seated.index_copy_(0, self._seats, x).unflatten(0, (-1, self._most))

    def by_row(self, x: Tensor) -> Tensor:
        """[B, M, D] to [R, D]."""
        return x.flatten(0, 1).index_select(0, self._seats)

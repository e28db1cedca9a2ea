"""Dropout with cheap masks.

PyTorch spends a random word or two on each element, which on a CPU is nearly half of a step. Here one word
is cut into 16-bit draws. Each element is still dropped independently; the rate is rounded to a multiple
of 1/65,536 (0.1 becomes 0.100006), and the survivors are scaled for that rounded rate.
"""

import copy
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.layers import fused, philox

LEVELS = 2**16


class Noise:
    """The masks of one pass through some layers. It is seeded from PyTorch's generator for `device`."""

    def __init__(self, rate: float, device: torch.device) -> None:
        self.threshold = min(round(rate * LEVELS), LEVELS - 1)
        """An element is dropped when its draw is below this."""
        self.scale = LEVELS / (LEVELS - self.threshold)
        self._device = device
        self._sites = 0

    @cached_property
    def seed(self) -> Tensor:
        """Without dropout nothing is drawn, so that the kernels leave the generator as the plain way does."""
        if not self.threshold:
            return torch.zeros((), dtype=torch.int64, device=self._device)
        return torch.randint(2**62, (), device=self._device)

    def next_site(self) -> int:
        """A number that a GPU kernel adds to `seed`, to draw masks of its own."""
        self._sites += 1
        return self._sites

    def keep(self, shape: Sequence[int]) -> np.ndarray:
        """True where an element survives. For tensors on the host."""
        size = math.prod(shape)
        draws = self._words.random_raw(-(-size // 4)).view(np.uint16)
        return (draws[:size] >= self.threshold).reshape(shape)

    def drop(self, x: Tensor) -> Tensor:
        if not self.threshold:
            return x
        if not x.is_cpu:
            return F.dropout(x, self.threshold / LEVELS)
        factors = torch.from_numpy(self.keep(x.shape).view(np.uint8)).float().mul_(self.scale)
        return (x * factors).to(x.dtype)

    def for_attention(self, rows: Sequence[Tensor], heads: int) -> Sequence["Noise"]:
        """One for each group's weights [G, heads, Q, K], given its queries' packed rows [G, Q]."""
        return [self] * len(rows)

    @cached_property
    def _words(self) -> np.random.SFC64:
        return np.random.SFC64(int(self.seed))


class MirrorNoise(Noise):
    """Drops what the kernels would."""

    _place: tuple[Tensor, Tensor] | None = None

    def for_attention(self, rows: Sequence[Tensor], heads: int) -> Sequence[Noise]:
        seed, each_head = self.seed + self.next_site(), torch.arange(heads, device=self._device)[:, None]
        noises = [copy.copy(self) for _ in rows]
        for noise, group in zip(noises, rows, strict=True):
            noise._place = seed, group[:, None] * heads + each_head
        return noises

    def drop(self, x: Tensor) -> Tensor:
        seed, rows = self._place or (self.seed + self.next_site(), torch.arange(len(x), device=self._device))
        return torch.where(philox.draws(seed, rows, x.shape[-1]) >= self.threshold, x * self.scale, 0)


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def noise(self, device: torch.device) -> Noise:
        return (MirrorNoise if fused.way == "mirror" else Noise)(self.rate if self.training else 0.0, device)

    def forward(self, x: Tensor) -> Tensor:
        noise = Noise(self.rate if self.training else 0.0, x.device)
        # On a GPU, PyTorch's mask depends on the precision, and the check of the kernels compares two.
        return noise.drop(x) if x.is_cpu else noise.drop(x.float()).to(x.dtype)

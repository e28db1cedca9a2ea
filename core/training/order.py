"""The order of the data: one permutation an epoch, which depends on the seed and the epoch alone."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from core.errors import InputError
from core.training.randomness import derive_seed

Buckets = Callable[[Tensor], Sequence[Hashable]]
"""From the rows of several batches, [steps, batch] on the host, to the shape bucket of each batch."""


class DataOrder:
    """Batches of row numbers. All have one size, so each epoch leaves out a different remainder."""

    def __init__(
        self, examples: int, batch: int, seed: int, device: torch.device, buckets: Buckets | None = None
    ) -> None:
        if examples < 1:
            raise InputError("there are no examples to train on")
        self.batch = min(batch, examples)
        self.steps_per_epoch = examples // self.batch
        self._examples, self._seed, self._device, self._bucket_of = examples, seed, device, buckets
        self._epoch = -1

    def at(self, step: int) -> tuple[Tensor, Hashable]:
        """The rows of a step, on the device, and their bucket."""
        epoch, place = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._shuffle(epoch)
        return self._rows[place], self._buckets[place]

    def _shuffle(self, epoch: int) -> None:
        order = np.random.default_rng(derive_seed(self._seed, "order", epoch)).permutation(self._examples)
        rows = torch.from_numpy(order[: self.steps_per_epoch * self.batch]).view(-1, self.batch)
        self._buckets = self._bucket_of(rows) if self._bucket_of else [None] * len(rows)
        self._rows = rows.to(self._device)
        self._epoch = epoch

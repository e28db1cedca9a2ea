"""One training step. The same function runs eagerly on a CPU and as a graph on a GPU."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from core.training.adam import Adam
from core.training.graphs import Graphs
from core.training.precision import Bf16Copies, uses_bf16
from core.training.settings import OptimSettings, Precision

Loss = Callable[[Tensor, Any], Mapping[str, Tensor]]
"""From a batch's row numbers and its bucket to scalars by name. The one named `loss` is minimised.

It is captured in a CUDA graph. So within a bucket its shapes are fixed, it reads nothing back from the
device, and it draws random numbers with PyTorch alone. It gives the same names at every step.
"""


class Step:
    def __init__(
        self, model: nn.Module, loss: Loss, optim: OptimSettings, precision: Precision, device: torch.device
    ) -> None:
        self.adam = Adam(model, optim, device)
        self.names: list[str] = []
        self._loss = loss
        self._device = device
        self._copies = Bf16Copies(model) if uses_bf16(precision, device) else None
        self._graphs = Graphs() if device.type == "cuda" else None
        # A graph reads and writes fixed addresses. These get their sizes at the first step.
        self._rows = torch.empty(0, dtype=torch.int64, device=device)
        self._values = torch.empty(0, device=device)

    def __call__(self, rows: Tensor, bucket: Hashable, lr: float) -> Tensor:
        """Train on one batch. Gives the values of `names`, which the next step overwrites."""
        self._rows.resize_as_(rows).copy_(rows)
        self.adam.lr.fill_(lr)
        if self._graphs is None:
            self._train(bucket)
        else:
            self._graphs.run(self._train, bucket)
        return self._values

    @torch.enable_grad()
    def _train(self, bucket: Hashable) -> None:
        bf16 = self._copies is not None
        with self._copies.in_place() if self._copies else nullcontext():
            with torch.autocast(self._device.type, torch.bfloat16, enabled=bf16, cache_enabled=False):
                values = self._loss(self._rows, bucket)
            values["loss"].backward()
        self.adam.step()
        self.names = self.names or list(values)
        torch.stack([values[name].detach().float() for name in self.names], out=self._values)

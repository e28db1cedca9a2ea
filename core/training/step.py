"""One training step. On a GPU it uses our kernels and a CUDA graph, each once it has proved itself.

Whatever of the two fails or differs from the plain path is left out for the rest of the run.
"""

import gc
import os
from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from core.layers import fused
from core.training import graphs
from core.training.adam import Adam
from core.training.precision import Bf16Copies, uses_bf16
from core.training.proof import FastPathError, Tensors, cause_of, difference
from core.training.randomness import seed_torch
from core.training.settings import FAST_PATH, FAST_PATH_FAULT, NO_FAST_PATH, PLAIN, OptimSettings, Precision

T = TypeVar("T")
Loss = Callable[[Tensor, Any], Mapping[str, Tensor]]
"""From a batch's row numbers and its bucket to scalars by name. The one named `loss` is minimised.

It is captured in a CUDA graph. So within a bucket its shapes are fixed, it reads nothing back from the
device, and it draws random numbers with PyTorch alone. It gives the same names at every step. To prove the
fast path it is called again for the same rows, or for some of them, so it keeps no count of its own.
"""


class Step:
    def __init__(
        self, model: nn.Module, loss: Loss, optim: OptimSettings, precision: Precision, device: torch.device
    ) -> None:
        self.adam = Adam(model, optim, device)
        self.names: list[str] = []
        self._model, self._loss, self._device, self._seed = model, loss, device, 0
        self._copies = Bf16Copies(model) if uses_bf16(precision, device) else None
        # A graph reads and writes fixed addresses. These get their sizes at the first step.
        self._rows = torch.empty(0, dtype=torch.int64, device=device)
        self._values = torch.empty(0, device=device)
        self._proved: set[Hashable] = set()
        self._kernels = fused.suits(device, self._copies is not None)
        self._graphs = graphs.Graphs() if graphs.suits(device) else None
        self.path: dict[str, str] = {}
        """What of the fast path is in use, and why not more. Empty on a device that has none."""
        self.kernel_fault: str | None = None
        if self._kernels or self._graphs:
            self._note(None)
        if self.path and (reason := os.environ.get(NO_FAST_PATH)):
            self._kernels, self._graphs = False, None
            self._note(f"{NO_FAST_PATH} is set" if reason == "1" else reason)
        if self._kernels and (lack := fused.lack()):
            self.drop_kernels(lack)

    def __call__(self, rows: Tensor, bucket: Hashable, lr: float, seed: int) -> Tensor:
        """Train on one batch. Gives the values of `names`, which the next step overwrites."""
        self._rows.resize_as_(rows).copy_(rows)
        self.adam.lr.fill_(lr)
        self._seed = seed
        self.with_room(lambda: self._take(bucket))
        return self._values

    def with_room(self, action: Callable[[], T]) -> T:
        """Graphs keep their activations' memory to themselves, so they give way where it runs out."""
        try:
            return action()
        except torch.OutOfMemoryError:
            if self._graphs is None:
                raise
        self._drop_graphs("the GPU has no room for a CUDA graph beside an eager pass")
        return action()

    def _take(self, bucket: Hashable) -> None:
        if self._kernels and bucket not in self._proved:
            self._prove_kernels(bucket)
        self.seed()
        if self._graphs is None:
            self.train(bucket)
            return
        try:
            self._graphs.run(self, bucket)
            return
        except FastPathError as error:
            fault = str(error)
        self._drop_graphs(fault)

    def seed(self) -> None:
        seed_torch(self._seed, self._device)

    def train(self, bucket: Hashable) -> None:
        values = self._backward(self._rows, bucket, "kernels" if self._kernels else "plain", self._copies)
        self.adam.step()
        self.names = self.names or list(values)
        torch.stack([values[name].detach().float() for name in self.names], out=self._values)

    @torch.enable_grad()
    def _backward(
        self, rows: Tensor, bucket: Hashable, way: fused.Way, copies: Bf16Copies | None
    ) -> Mapping[str, Tensor]:
        """In bf16 where there are `copies`."""
        try:
            with copies.in_place() if copies else nullcontext(), fused.using(way):
                with torch.autocast(
                    self._device.type, torch.bfloat16, copies is not None, cache_enabled=False
                ):
                    values = self._loss(rows, bucket)
                values["loss"].backward()
        except BaseException:
            self._model.zero_grad()
            raise
        return values

    def changing(self) -> dict[str, Tensor]:
        return {**self.adam.weights, **dict(self._model.named_buffers()), **self.adam.state, "": self._values}

    @torch.no_grad()
    def outcome(self, before: Tensors) -> list[Tensors]:
        """The gradient is gone by now, but for its share in Adam's mean."""
        weights, state, kept = self.adam.weights, self.adam.state, self.adam.settings.betas[0]
        return [
            {"the loss": self._values[self.names.index("loss")].clone()},
            {f"the gradient of {n}": state[f"mean/{n}"] - kept * before[f"mean/{n}"] for n in weights},
            # As a whole, since Adam makes a full step of a gradient that is only rounding.
            {"the update": torch.cat([(weights[name] - before[name]).flatten() for name in weights])},
        ]

    def _prove_kernels(self, bucket: Hashable) -> None:
        rows = self._rows
        while True:
            try:
                fault = self._kernels_differ(rows, bucket)
                break
            except torch.OutOfMemoryError:
                if len(rows) < 2:
                    raise
                rows = rows[: len(rows) // 2]  # Plain layers in float32 need more room than training does.
        self._proved.add(bucket)
        if fault:
            self.drop_kernels(fault)

    def _kernels_differ(self, rows: Tensor, bucket: Hashable) -> str | None:
        exact = self._trial(rows, bucket, "mirror", None)
        plain = self._trial(rows, bucket, "mirror", self._copies)
        try:
            found = self._trial(rows, bucket, "kernels", self._copies)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            return f"the kernels can't run ({cause_of(error)})"
        fault = next(filter(None, map(difference, found, exact, plain)), None)
        return fault and f"the kernels differ from the plain layers: {fault}"

    def _trial(
        self, rows: Tensor, bucket: Hashable, way: fused.Way, copies: Bf16Copies | None
    ) -> list[Tensors]:
        """The loss and the gradients of a pass that leaves no trace."""
        buffers = [(buffer, buffer.clone()) for buffer in self._model.buffers()]
        self.seed()
        try:
            loss = self._backward(rows, bucket, way, copies)["loss"].detach().float()
        finally:
            for buffer, before in buffers:
                buffer.copy_(before)
        weights = self.adam.weights.items()
        gradients = {f"the gradient of {name}": w.grad for name, w in weights if w.grad is not None}
        self._model.zero_grad()
        return [{"the loss": loss}, gradients]

    def drop_kernels(self, fault: str) -> None:
        self._kernels, self.kernel_fault = False, fault
        self._graphs = self._graphs and graphs.Graphs()  # Those so far have the kernels in them.
        self._note(fault)

    def _drop_graphs(self, fault: str) -> None:
        self._graphs = None
        self._model.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()
        self._note(fault)

    def _note(self, fault: str | None) -> None:
        parts = [name for name, used in (("kernels", self._kernels), ("graphs", self._graphs)) if used]
        faults = "; ".join(filter(None, [self.path.get(FAST_PATH_FAULT), fault]))
        self.path = {FAST_PATH: " and ".join(parts) or PLAIN} | ({FAST_PATH_FAULT: faults} if faults else {})

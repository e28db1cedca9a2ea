"""The training curves. Each step's values stay on the device until a point is due."""

import torch
from torch import Tensor


class DivergedError(FloatingPointError):
    """The loss stopped being a finite number."""


class Window:
    """The values of the steps since the last logged point."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._size, self._device = size, device
        self._values = torch.empty(0, 0, device=device)
        self._count = 0

    def add(self, values: Tensor) -> None:
        if not self._values.numel():
            self._values = torch.empty(self._size, len(values), device=self._device)
        self._values[self._count].copy_(values)
        self._count += 1

    def read(self) -> Tensor:
        """[steps, values], on the host."""
        return self._values[: self._count].cpu()

    def check(self, names: list[str], last_step: int) -> None:
        """Raise if any step's loss isn't finite."""
        losses = self.read()[:, names.index("loss")]
        for place in losses.isfinite().logical_not().nonzero()[:1, 0].tolist():
            step = last_step - len(losses) + place + 1
            raise DivergedError(f"the loss became {losses[place].item()} at step {step}")

    def take_means(self, names: list[str]) -> dict[str, float]:
        means = self.read().double().mean(0).tolist()
        self._count = 0
        return dict(zip(names, means, strict=True))

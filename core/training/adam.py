"""Fused Adam whose whole state is in tensors that never move, so that a CUDA graph can replay it.

It calls PyTorch's functional form: `torch.optim.Adam` makes its state at its first step, which may be inside
a capture, and spends over a second importing the compiler.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from core.training.settings import OptimSettings


class Adam:
    def __init__(self, model: nn.Module, settings: OptimSettings, device: torch.device) -> None:
        self.settings = settings
        self.lr = torch.zeros((), device=device)
        self.weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.state: dict[str, Tensor] = {}
        for name, weight in self.weights.items():
            self.state[f"mean/{name}"] = torch.zeros_like(weight)
            self.state[f"square/{name}"] = torch.zeros_like(weight)
            self.state[f"steps/{name}"] = torch.zeros((), device=device)

    def load(self, saved: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state.items():
            tensor.copy_(saved[name])

    @torch.no_grad()
    def step(self) -> None:
        """Update the weights that have a gradient, and drop the gradients."""
        gradients = {name: weight.grad for name, weight in self.weights.items() if weight.grad is not None}
        weights = [self.weights[name] for name in gradients]
        adam(
            list(weights),
            list(gradients.values()),
            [self.state[f"mean/{name}"] for name in gradients],
            [self.state[f"square/{name}"] for name in gradients],
            [],
            [self.state[f"steps/{name}"] for name in gradients],
            fused=True,
            capturable=True,
            grad_scale=self._excess(list(gradients.values())),
            decoupled_weight_decay=self.settings.decoupled,
            amsgrad=False,
            beta1=self.settings.betas[0],
            beta2=self.settings.betas[1],
            lr=self.lr,
            weight_decay=self.settings.weight_decay,
            eps=self.settings.eps,
            maximize=False,
        )
        for weight in weights:
            weight.grad = None

    def _excess(self, gradients: list[Tensor]) -> Tensor | None:
        """What the gradient is divided by to clip it. Adam divides as it reads, which saves a pass."""
        if self.settings.clip is None:
            return None
        return (nn.utils.get_total_norm(gradients) / self.settings.clip).clamp(min=1)

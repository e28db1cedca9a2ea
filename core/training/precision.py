"""Mixed precision: bf16 matrix products, with float32 weights."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from core.errors import InputError
from core.layers.linear import Linear
from core.training.settings import Precision


def uses_bf16(precision: Precision, device: torch.device) -> bool:
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    if precision == "bf16" and device.type == "cuda" and not native:
        raise InputError(f"{torch.cuda.get_device_name(device)} has no bf16: set train.precision to float32")
    return precision == "bf16" or (precision == "auto" and native)


class Bf16Copies:
    """bf16 stand-ins for the weights of a model's `Linear` layers.

    Autocast would cast each weight, and each gradient back, with a kernel of its own: a third of a step's
    kernels. Here the same casts take one call each way.
    """

    def __init__(self, model: nn.Module) -> None:
        uses = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
        self._slots = [
            (layer, name)
            for layer in model.modules()
            if isinstance(layer, Linear)
            for name, weight in layer.named_parameters(recurse=False)
            if uses[id(weight)] == 1  # A tied weight gathers gradients from elsewhere too.
        ]
        self._weights = [getattr(layer, name) for layer, name in self._slots]
        self._copies = [nn.Parameter(w.detach().bfloat16(), w.requires_grad) for w in self._weights]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Inside, the layers hold the copies. Afterwards the weights have the copies' gradients."""
        _cast(self._copies, self._weights)
        self._install(self._copies)
        try:
            yield
        except BaseException:
            for copy in self._copies:
                copy.grad = None
            raise
        finally:
            self._install(self._weights)
        sources, targets = [], []
        for weight, copy in zip(self._weights, self._copies, strict=True):
            if copy.grad is not None:
                weight.grad = torch.empty_like(weight)
                sources.append(copy.grad)
                targets.append(weight.grad)
                copy.grad = None
        _cast(targets, sources)

    def _install(self, parameters: list[nn.Parameter]) -> None:
        for (layer, name), parameter in zip(self._slots, parameters, strict=True):
            setattr(layer, name, parameter)


@torch.no_grad()
def _cast(targets: list, sources: list) -> None:
    if targets:
        torch._foreach_copy_(targets, sources)

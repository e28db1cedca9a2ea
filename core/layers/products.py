"""Matrix products in float32 on a CPU.

On x86 PyTorch hands them to MKL, which uses only half the vector width of AMD's processors. oneDNN, which
PyTorch also ships, picks its kernels by what a processor can do, and is then over twice as fast.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor

LEAST_MULTIPLICATIONS = 2**23
"""oneDNN generates code for each new shape, which a smaller product doesn't repay."""
HAS_ONEDNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
"""Beside MKL, which it is to replace."""


def recurring_size(rows: int) -> int:
    """At most a sixteenth more than `rows`, so that a run meets few shapes."""
    step = 1 << max(0, rows.bit_length() - 5)
    return -(-rows // step) * step


def suits_onednn(x: Tensor, weight: Tensor) -> bool:
    plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return HAS_ONEDNN and plain and x.numel() * len(weight) >= LEAST_MULTIPLICATIONS and not onednn_fault()


@cache
def onednn_fault() -> str | None:
    """It is reached through a private function, so that is tried once against the public one."""
    x, weight = torch.arange(64 * 48, dtype=torch.float32, device="cpu").sin().view(64, 48).split([40, 24])
    try:
        found = _through_onednn(x, weight, x[0, :24], relu=True)
    except (AttributeError, RuntimeError) as error:
        return f"oneDNN's products can't be called ({str(error).splitlines()[0]})"
    expected = torch.nn.functional.linear(x, weight, x[0, :24]).relu()
    return None if torch.allclose(found, expected, atol=1e-3) else "oneDNN's products differ from PyTorch's"


def _through_onednn(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu" if relu else "none", [], "")


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """`x @ weight.T + bias`, outside autograd. A transposed `x` is copied, and a transposed weight isn't."""
    if suits_onednn(x, weight):
        return _through_onednn(x, weight, bias, relu)
    output = torch.nn.functional.linear(x, weight, bias)
    return output.relu_() if relu else output


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(context: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        for_x, for_weight, for_bias = context.needs_input_grad
        rows, d_rows = x.reshape(-1, x.shape[-1]), d_output.reshape(-1, len(weight)).contiguous()
        return (
            product(d_rows, weight.T).view(x.shape) if for_x else None,
            _summed_over_rows(d_rows, rows.contiguous()) if for_weight else None,
            d_rows.sum(0) if for_bias else None,
        )


def _summed_over_rows(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`, with the narrower of the two as the one that is copied."""
    return product(left.T, right.T) if left.shape[1] <= right.shape[1] else product(right.T, left.T).T

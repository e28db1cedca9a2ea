"""Whether the fast path gives what the plain one gives. The two round differently, so neither is exact."""

from collections.abc import Mapping

import torch
from torch import Tensor

Tensors = Mapping[str, Tensor]

TIMES_THE_PLAIN_ERROR = 4
SHARE_OF_ITS_SIZE = 0.03
SHARE_OF_ALL = 0.002
"""For a gradient that is nearly zero, and so mostly rounding."""


class FastPathError(Exception):
    """Part of the fast path has failed, or has given wrong numbers."""


def cause_of(error: Exception) -> str:
    """Triton puts it last, after the kernel's source; PyTorch first, before its advice."""
    lines = str(error).strip().splitlines() or [""]
    line = lines[-1] if type(error).__module__.startswith("triton") else lines[0]
    return f"{type(error).__name__}: {line.strip()}"[:200]


def difference(found: Tensors, expected: Tensors, plain: Tensors | None = None) -> str | None:
    """The worst tensor that lies too far from `expected`, if any does.

    `plain` is the plain path in the precision of `found`, and shows how much of the distance is rounding.
    """
    if unlike := found.keys() ^ expected.keys():
        return f"only one of them has {min(unlike)}"
    if not expected:
        return None
    sizes = torch.stack([_norm(tensor) for tensor in expected.values()])
    allowed = SHARE_OF_ITS_SIZE * sizes + SHARE_OF_ALL * sizes.norm()
    if plain is not None:
        allowed += TIMES_THE_PLAIN_ERROR * _distances(plain, expected)
    if not allowed.isfinite().all():
        return None  # The run has diverged on the plain path too, and the loop will say so.
    errors = _distances(found, expected).nan_to_num(nan=torch.inf)
    worst = int((errors - allowed).argmax())
    if errors[worst] <= allowed[worst]:
        return None
    return f"{list(expected)[worst]} is off by {float(errors[worst] / sizes[worst]):.0%}"


def _distances(found: Tensors, expected: Tensors) -> Tensor:
    return torch.stack([_norm(found[name] - tensor) for name, tensor in expected.items()])


def _norm(tensor: Tensor) -> Tensor:
    return torch.linalg.vector_norm(tensor, dtype=torch.float64)

"""Dropout masks inside a kernel. A backward kernel draws its forward kernel's mask again."""

# Triton reads annotations as its own types, so kernels annotate only their constants.
# ruff: noqa: ANN001, ANN201
# mypy: disable-error-code="no-untyped-def, import-not-found, import-untyped"

import triton
import triton.language as tl
from torch import Tensor

from core.layers.dropout import Noise


def noise_arguments(noise: Noise) -> tuple[Tensor, int, int, float]:
    """A kernel's `seed`, `site`, `threshold` and `scale`, for a mask of its own."""
    return noise.seed, noise.next_site(), noise.threshold, noise.scale


@triton.jit
def survivors(seed, site, threshold, rows, first_column, COLUMNS: tl.constexpr):
    """[rows, COLUMNS]: True where an element is kept. One Philox block gives eight 16-bit draws."""
    zeros = tl.zeros([rows.shape[0], COLUMNS // 8], tl.uint32)
    row = zeros + rows.to(tl.uint32)[:, None]
    group = zeros + (first_column // 8 + tl.arange(0, COLUMNS // 8)).to(tl.uint32)[None, :]
    a, b, c, d = tl.philox(tl.load(seed) + site, row, group, zeros, zeros)
    words = tl.join(tl.join(a, b), tl.join(c, d))
    kept = tl.join((words & 0xFFFF).to(tl.int32) >= threshold, (words >> 16).to(tl.int32) >= threshold)
    return tl.reshape(kept, [rows.shape[0], COLUMNS])

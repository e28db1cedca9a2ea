"""Bias, dropout, residual sum and layer norm in one kernel each way.

Shapes: every activation is [T, D], for T packed tokens. A program takes ROWS of them.
"""

# Triton reads annotations as its own types, so kernels annotate only their constants.
# ruff: noqa: ANN001, ANN202
# mypy: disable-error-code="no-untyped-def, import-not-found, import-untyped"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from core.layers.dropout import Noise
from core.layers.kernels.masks import noise_arguments, survivors

TILE_ELEMENTS = 2048


@triton.jit
def _tile(tokens, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    inside = (rows < tokens)[:, None] & (columns < WIDTH)[None, :]
    return rows, columns, rows[:, None] * WIDTH + columns[None, :], inside


@triton.jit
def _standardise(total, inside, eps, WIDTH: tl.constexpr):
    centred = tl.where(inside, total - (tl.sum(total, 1) / WIDTH)[:, None], 0.0)
    inverse = tl.rsqrt(tl.sum(centred * centred, 1) / WIDTH + eps)[:, None]
    return centred * inverse, inverse


@triton.jit(do_not_specialize=["tokens", "site", "threshold", "carry_sum"])
def _forward(
    stream, branch, bias, gain, shift, totals, carried, outputs,
    tokens, eps, carry_sum, seed, site, threshold, scale,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns, at, inside = _tile(tokens, WIDTH, ROWS, COLUMNS)
    used = columns < WIDTH
    added = tl.load(branch + at, inside, 0.0).to(tl.float32) + tl.load(bias + columns, used, 0.0)[None, :]
    added = tl.where(survivors(seed, site, threshold, rows, 0, COLUMNS), added * scale, 0.0)
    total = tl.load(stream + at, inside, 0.0) + added
    standard, _ = _standardise(total, inside, eps, WIDTH)
    normed = (
        standard * tl.load(gain + columns, used, 0.0)[None, :] + tl.load(shift + columns, used, 0.0)[None, :]
    )
    tl.store(totals + at, total, inside)
    tl.store(outputs + at, normed, inside)
    if carry_sum == 0:
        tl.store(carried + at, normed, inside)


@triton.jit(do_not_specialize=["tokens", "site", "threshold", "carry_sum"])
def _backward(
    d_carried, d_outputs, totals, gain, d_stream, d_branch, d_weights,
    tokens, eps, carry_sum, seed, site, threshold, scale,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns, at, inside = _tile(tokens, WIDTH, ROWS, COLUMNS)
    used = columns < WIDTH
    standard, inverse = _standardise(tl.load(totals + at, inside, 0.0), inside, eps, WIDTH)
    d_carry = tl.load(d_carried + at, inside, 0.0)
    d_normed = tl.load(d_outputs + at, inside, 0.0).to(tl.float32) + tl.where(carry_sum == 0, d_carry, 0.0)
    d_standard = d_normed * tl.load(gain + columns, used, 0.0)[None, :]
    means = tl.sum(d_standard, 1)[:, None] + standard * tl.sum(d_standard * standard, 1)[:, None]
    d_total = (d_standard - means / WIDTH) * inverse + tl.where(carry_sum == 0, 0.0, d_carry)
    d_added = tl.where(survivors(seed, site, threshold, rows, 0, COLUMNS), d_total * scale, 0.0)
    tl.store(d_stream + at, d_total, inside)
    tl.store(d_branch + at, d_added, inside)
    shares = d_weights + tl.program_id(0) * 3 * WIDTH + columns
    tl.store(shares, tl.sum(d_added, 0), used)
    tl.store(shares + WIDTH, tl.sum(d_normed * standard, 0), used)
    tl.store(shares + 2 * WIDTH, tl.sum(d_normed, 0), used)


def _tiling(tokens: int, width: int) -> tuple[int, tuple[int, int, int]]:
    """The number of programs, and WIDTH, ROWS and COLUMNS."""
    columns = max(16, triton.next_power_of_2(width))
    rows = max(2, TILE_ELEMENTS // columns)
    return triton.cdiv(tokens, rows), (width, rows, columns)


class FusedJoin(torch.autograd.Function):
    """The stream stays in float32, and the next branch's input has the branch's precision."""

    @staticmethod
    def forward(
        context: Any, stream: Tensor, branch: Tensor, bias: Tensor, gain: Tensor, shift: Tensor,
        eps: float, carry_sum: bool, noise: Noise,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        stream, branch = stream.contiguous(), branch.contiguous()
        totals, outputs = torch.empty_like(stream), torch.empty_like(branch)
        carried = totals if carry_sum else torch.empty_like(stream)
        programs, sizes = _tiling(*stream.shape)
        context.arguments = (len(stream), eps, int(carry_sum), *noise_arguments(noise), *sizes)
        _forward[(programs,)](stream, branch, bias, gain, shift, totals, carried, outputs, *context.arguments)
        context.save_for_backward(totals, gain)
        return carried, outputs

    @staticmethod
    def backward(context: Any, d_carried: Tensor, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        totals, gain = context.saved_tensors
        d_carried, d_outputs = d_carried.contiguous(), d_outputs.contiguous()
        d_stream, d_branch = torch.empty_like(totals), torch.empty_like(d_outputs)
        programs, _ = _tiling(*totals.shape)
        shares = totals.new_empty(programs, 3, len(gain))
        _backward[(programs,)](
            d_carried, d_outputs, totals, gain, d_stream, d_branch, shares, *context.arguments
        )
        return d_stream, d_branch, *shares.sum(0), None, None, None

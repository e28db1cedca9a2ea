"""The feed-forward block, with bias, ReLU and dropout applied inside the products that make its hidden layer.

Shapes: T packed tokens, D the model's width, F the hidden width. A program makes one tile of [T, F].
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

TILE = {"ROWS": 64, "COLUMNS": 128, "DEPTH": 32, "num_warps": 4, "num_stages": 3}


@triton.jit
def _product(
    narrow, weight, tokens, DEPTH_STRIDE: tl.constexpr, COLUMN_STRIDE: tl.constexpr,
    WIDTH: tl.constexpr, HIDDEN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """This program's tile of [T, D] times [D, F], and where it lies."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    real, used = (rows < tokens)[:, None], (columns < HIDDEN)[None, :]
    tile = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in range(0, WIDTH, DEPTH):
        depth = start + tl.arange(0, DEPTH)
        left = tl.load(narrow + rows[:, None] * WIDTH + depth[None, :], real & (depth < WIDTH)[None, :], 0.0)
        at = depth[:, None] * DEPTH_STRIDE + columns[None, :] * COLUMN_STRIDE
        tile = tl.dot(left, tl.load(weight + at, (depth < WIDTH)[:, None] & used, 0.0), tile)
    return tile, rows, columns, rows.to(tl.int64)[:, None] * HIDDEN + columns[None, :], real & used


@triton.jit(do_not_specialize=["tokens", "site", "threshold"])
def _forward(
    x, up, bias, hidden, tokens, seed, site, threshold, scale,
    WIDTH: tl.constexpr, HIDDEN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    tile, rows, columns, at, inside = _product(x, up, tokens, 1, WIDTH, WIDTH, HIDDEN, ROWS, COLUMNS, DEPTH)
    tile = tl.maximum(tile + tl.load(bias + columns, columns < HIDDEN, 0.0)[None, :], 0.0) * scale
    kept = survivors(seed, site, threshold, rows, tl.program_id(1) * COLUMNS, COLUMNS)
    tl.store(hidden + at, tl.where(kept, tile.to(hidden.dtype.element_ty), 0.0), inside)


@triton.jit(do_not_specialize=["tokens"])
def _backward(
    d_output, down, hidden, d_hidden, d_bias, tokens, scale,
    WIDTH: tl.constexpr, HIDDEN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    tile, _, columns, at, inside = _product(
        d_output, down, tokens, HIDDEN, 1, WIDTH, HIDDEN, ROWS, COLUMNS, DEPTH
    )
    tile = tl.where(tl.load(hidden + at, inside, 0.0) > 0, tile * scale, 0.0)
    tl.store(d_hidden + at, tile, inside)
    tl.store(d_bias + tl.program_id(0) * HIDDEN + columns, tl.sum(tile, 0), columns < HIDDEN)


def _grid(hidden: Tensor) -> tuple[int, int]:
    return triton.cdiv(len(hidden), TILE["ROWS"]), triton.cdiv(hidden.shape[1], TILE["COLUMNS"])


class FusedFeedForward(torch.autograd.Function):
    """Works in the precision of `x`."""

    @staticmethod
    def forward(context: Any, x: Tensor, up: Tensor, bias: Tensor, down: Tensor, noise: Noise) -> Tensor:
        x, up, down = x.contiguous(), up.to(x.dtype), down.to(x.dtype)
        hidden = x.new_empty(len(x), len(up))
        _forward[_grid(hidden)](x, up, bias, hidden, len(x), *noise_arguments(noise), *down.shape, **TILE)
        context.save_for_backward(x, up, down, hidden)
        context.scale = noise.scale
        return hidden @ down.T

    @staticmethod
    def backward(context: Any, d_output: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        x, up, down, hidden = context.saved_tensors
        d_output, d_hidden, grid = d_output.contiguous(), torch.empty_like(hidden), _grid(hidden)
        shares = x.new_empty(grid[0], len(up), dtype=torch.float32)
        _backward[grid](d_output, down, hidden, d_hidden, shares, len(x), context.scale, *down.shape, **TILE)
        return d_hidden @ up, d_hidden.T @ x, shares.sum(0), d_output.T @ hidden, None

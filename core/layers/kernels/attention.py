"""Attention over packed tokens, with its masks and dropout, in one kernel each way.

It is FlashAttention's recurrence (Dao et al., 2022) for short sequences: a program takes one head of one
sequence and walks over that sequence's real tokens alone, BLOCK at a time.

Shapes: B sequences, H heads of width E, D = H * E, T packed tokens. Queries, keys and values are columns of
their projections, [T, n * D], and their gradients are written straight into the same places.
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
from core.layers.sight import Sight

TILE = {"BLOCK": 32, "num_warps": 2, "num_stages": 1}
_VARYING = ["query_stride", "key_stride", "query_rows", "key_rows", "causal", "site", "threshold"]


@triton.jit
def _span(ends):
    """This program's sequence: its first packed row, and the one after its last."""
    sequence = tl.program_id(0)
    first = tl.load(ends + sequence - 1, sequence > 0, 0).to(tl.int32)
    return first, tl.load(ends + sequence).to(tl.int32)


@triton.jit
def _places(start, end, stride, HEAD: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr):
    """Offsets and bounds of this program's head in BLOCK packed rows, whose length is `stride` heads."""
    rows, columns = start + tl.arange(0, BLOCK), tl.arange(0, PADDED)
    at = ((rows * stride + tl.program_id(1)) * HEAD)[:, None] + columns[None, :]
    return at, (rows < end)[:, None] & (columns < HEAD)[None, :]


@triton.jit
def _load(base, start, end, stride, HEAD: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr):
    at, inside = _places(start, end, stride, HEAD, PADDED, BLOCK)
    return tl.load(base + at, inside, 0.0)


@triton.jit
def _store(base, tile, start, end, stride, HEAD: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr):
    at, inside = _places(start, end, stride, HEAD, PADDED, BLOCK)
    tl.store(base + at, tile, inside)


@triton.jit
def _clear_filler(base, ends, rows, stride, HEAD: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr):
    """The rows after the last sequence belong to no program, so all of them share the clearing."""
    first = tl.load(ends + tl.num_programs(0) - 1).to(tl.int32) + tl.program_id(0) * BLOCK
    for start in range(first, rows, tl.num_programs(0) * BLOCK):
        _store(base, tl.zeros([BLOCK, PADDED], tl.float32), start, rows, stride, HEAD, PADDED, BLOCK)


@triton.jit
def _scores(
    query, key, row, place, key_place, key_count, causal, seed, site, threshold, scale,
    HEAD: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Masked scores and dropout's factors, for blocks that start at these places in their sequences."""
    steps = tl.arange(0, BLOCK)
    last_seen = tl.where(causal == 0, key_count - 1, tl.minimum(place + steps, key_count - 1))
    scores = tl.dot(query, tl.trans(key)) * HEAD**-0.5
    scores = tl.where((key_place + steps)[None, :] <= last_seen[:, None], scores, -float("inf"))
    kept = survivors(
        seed, site, threshold, (row + steps) * tl.num_programs(1) + tl.program_id(1), key_place, BLOCK
    )
    return scores, tl.where(kept, scale, 0.0)


@triton.jit(do_not_specialize=_VARYING)
def _forward(
    queries, keys, values, outputs, log_sums, query_ends, key_ends,
    query_stride, key_stride, query_rows, key_rows, causal, seed, site, threshold, scale,
    HEAD: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    first, end = _span(query_ends)
    key_first, key_end = _span(key_ends)
    heads = tl.num_programs(1)
    for row in range(first, end, BLOCK):
        query = _load(queries, row, end, query_stride, HEAD, PADDED, BLOCK)
        peak = tl.full([BLOCK], -float("inf"), tl.float32)
        total = tl.zeros([BLOCK], tl.float32)
        mixed = tl.zeros([BLOCK, PADDED], tl.float32)
        for key_row in range(key_first, key_end, BLOCK):
            key = _load(keys, key_row, key_end, key_stride, HEAD, PADDED, BLOCK)
            value = _load(values, key_row, key_end, key_stride, HEAD, PADDED, BLOCK)
            scores, factors = _scores(
                query, key, row, row - first, key_row - key_first, key_end - key_first,
                causal, seed, site, threshold, scale, HEAD, BLOCK,
            )  # fmt: skip
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            weights, fading = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
            total = total * fading + tl.sum(weights, 1)
            mixed = tl.dot((weights * factors).to(value.dtype), value, mixed * fading[:, None])
            peak = new_peak
        _store(outputs, mixed / total[:, None], row, end, heads, HEAD, PADDED, BLOCK)
        rows = row + tl.arange(0, BLOCK)
        tl.store(log_sums + rows * heads + tl.program_id(1), peak + tl.log(total), rows < end)
    _clear_filler(outputs, query_ends, query_rows, heads, HEAD, PADDED, BLOCK)


@triton.jit
def _pair_gradients(
    queries, keys, values, outputs, d_outputs, log_sums, row, first, end, key_row, key_first, key_end,
    query_stride, key_stride, causal, seed, site, threshold, scale,
    HEAD: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """For one block of queries and one of keys: both, the output's gradient, the weights, and d scores."""
    heads, rows = tl.num_programs(1), row + tl.arange(0, BLOCK)
    query = _load(queries, row, end, query_stride, HEAD, PADDED, BLOCK)
    key = _load(keys, key_row, key_end, key_stride, HEAD, PADDED, BLOCK)
    value = _load(values, key_row, key_end, key_stride, HEAD, PADDED, BLOCK)
    d_output = _load(d_outputs, row, end, heads, HEAD, PADDED, BLOCK)
    output = _load(outputs, row, end, heads, HEAD, PADDED, BLOCK)
    scores, factors = _scores(
        query, key, row, row - first, key_row - key_first, key_end - key_first,
        causal, seed, site, threshold, scale, HEAD, BLOCK,
    )  # fmt: skip
    weights = tl.exp(scores - tl.load(log_sums + rows * heads + tl.program_id(1), rows < end, 0.0)[:, None])
    expected = tl.sum(d_output.to(tl.float32) * output.to(tl.float32), 1)
    d_scores = weights * (tl.dot(d_output, tl.trans(value)) * factors - expected[:, None]) * HEAD**-0.5
    return query, key, d_output, (weights * factors).to(query.dtype), d_scores.to(query.dtype)


@triton.jit(do_not_specialize=_VARYING)
def _backward(
    queries, keys, values, outputs, log_sums, d_queries, d_keys, d_values, d_outputs, query_ends, key_ends,
    query_stride, key_stride, query_rows, key_rows, causal, seed, site, threshold, scale,
    HEAD: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """One program sums over keys for the queries' gradients, and another over queries for the rest."""
    first, end = _span(query_ends)
    key_first, key_end = _span(key_ends)
    if tl.program_id(2) == 0:
        for row in range(first, end, BLOCK):
            d_query = tl.zeros([BLOCK, PADDED], tl.float32)
            for key_row in range(key_first, key_end, BLOCK):
                _query, key, _d_output, _weights, d_scores = _pair_gradients(
                    queries, keys, values, outputs, d_outputs, log_sums, row, first, end, key_row, key_first,
                    key_end, query_stride, key_stride, causal, seed, site, threshold, scale,
                    HEAD, PADDED, BLOCK,
                )  # fmt: skip
                d_query = tl.dot(d_scores, key, d_query)
            _store(d_queries, d_query, row, end, query_stride, HEAD, PADDED, BLOCK)
        _clear_filler(d_queries, query_ends, query_rows, query_stride, HEAD, PADDED, BLOCK)
    else:
        for key_row in range(key_first, key_end, BLOCK):
            d_key, d_value = tl.zeros([BLOCK, PADDED], tl.float32), tl.zeros([BLOCK, PADDED], tl.float32)
            for row in range(first, end, BLOCK):
                query, _key, d_output, weights, d_scores = _pair_gradients(
                    queries, keys, values, outputs, d_outputs, log_sums, row, first, end, key_row, key_first,
                    key_end, query_stride, key_stride, causal, seed, site, threshold, scale,
                    HEAD, PADDED, BLOCK,
                )  # fmt: skip
                d_key = tl.dot(tl.trans(d_scores), query, d_key)
                d_value = tl.dot(tl.trans(weights), d_output, d_value)
            _store(d_keys, d_key, key_row, key_end, key_stride, HEAD, PADDED, BLOCK)
            _store(d_values, d_value, key_row, key_end, key_stride, HEAD, PADDED, BLOCK)
        _clear_filler(d_keys, key_ends, key_rows, key_stride, HEAD, PADDED, BLOCK)
        _clear_filler(d_values, key_ends, key_rows, key_stride, HEAD, PADDED, BLOCK)


def _parts(own: Tensor, other: Tensor | None) -> tuple[Tensor, ...]:
    """Queries, keys and values."""
    return own.chunk(3, dim=1) if other is None else (own, *other.chunk(2, dim=1))


class FusedAttention(torch.autograd.Function):
    """`own` holds queries, keys and values; or the queries alone, with keys and values in `other`."""

    @staticmethod
    def forward(
        context: Any, own: Tensor, other: Tensor | None, sight: Sight, heads: int, noise: Noise
    ) -> Tensor:
        queries, keys, values = _parts(own, other)
        head = queries.shape[1] // heads
        outputs, log_sums = own.new_empty(queries.shape), own.new_empty(len(own), heads, dtype=torch.float32)
        context.grid = len(sight.layout.lengths), heads
        context.arguments = (
            sight.layout.ends, sight.source.ends, queries.stride(0) // head, keys.stride(0) // head,
            len(queries), len(keys), int(sight.causal), *noise_arguments(noise),
            head, max(16, triton.next_power_of_2(head)),
        )  # fmt: skip
        _forward[context.grid](queries, keys, values, outputs, log_sums, *context.arguments, **TILE)
        context.save_for_backward(own, other, outputs, log_sums)
        return outputs

    @staticmethod
    def backward(context: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        own, other, outputs, log_sums = context.saved_tensors
        d_own, d_other = torch.empty_like(own), None if other is None else torch.empty_like(other)
        tensors = *_parts(own, other), outputs, log_sums, *_parts(d_own, d_other), d_outputs.contiguous()
        _backward[(*context.grid, 2)](*tensors, *context.arguments, **TILE)
        return d_own, d_other, None, None, None

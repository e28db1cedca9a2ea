"""Exact whole-number arithmetic on float64 arrays, which overflow gracefully where int64 would wrap.

A value below 2^53 in size is exact. A larger one is near the true value, which is enough to see that a
sequence has ended. A result that would need the lost digits is NaN.

Shapes: every operand is [n, T], for n subformulas at x = 0 .. T-1.
"""

import numpy as np

from core.sequences.data.arrays import TERM_LIMIT, TERMS

EXACT = 2.0**53
MAX_EXPONENT = 63
X = np.arange(TERMS)
PRIMES = np.array([n for n in range(2, 6 * TERMS) if all(n % d for d in range(2, n))][:TERMS])
QUARTER_SINES = np.array([0.0, 1.0, 0.0, -1.0])


def add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    total = a + b
    # Where large operands have cancelled, the total is made of digits that they had lost.
    rough = np.flatnonzero((np.abs(a) >= EXACT) | (np.abs(b) >= EXACT))
    least = np.maximum(np.maximum(np.abs(a.take(rough)), np.abs(b.take(rough))) / 2, EXACT)
    total.put(rough[~(np.abs(total.take(rough)) > least)], np.nan)
    return total


def subtract(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return add(a, -b)


def power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """base ^ |exponent|, by squaring: `np.power` is not exact on every processor."""
    size = np.abs(exponent)
    beyond = ~(size <= MAX_EXPONENT)
    bits = size.astype(np.uint8)
    # From here on a power is infinite, or depends on the exponent's parity alone.
    bits[beyond] = 2 + (size[beyond].astype(np.int64) & 1)
    result, square = np.where(bits & 1, base, 1.0), base
    while (bits := bits >> 1).any():
        square = square * square
        result *= np.where(bits & 1, square, 1.0)
    result[beyond & (np.abs(base) > 1)] *= np.inf
    result[~(size < EXACT)] = np.nan
    return result


def modulo(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """With the sign of b, and 0 where b is 0."""
    exact = (np.abs(a) < EXACT) & (np.abs(b) < EXACT)
    return np.where(exact, a.astype(np.int64) % b.astype(np.int64), np.nan)


def sine(a: np.ndarray) -> np.ndarray:
    """Of a quarter turns."""
    return np.where(np.abs(a) < EXACT, QUARTER_SINES[a.astype(np.int64) & 3], np.nan)


def cosine(a: np.ndarray) -> np.ndarray:
    return sine(add(a, np.ones_like(a)))


def repeat(a: np.ndarray, period: np.ndarray) -> np.ndarray:
    """a at x mod period."""
    return np.take_along_axis(a, X % period.astype(np.int64), 1)


def stop(a: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The first `count` terms of a. NaN if a's size would end it no later, so that the end never shows."""
    outlasts = ((np.abs(a) < TERM_LIMIT) | (count < X)).all(1, keepdims=True)
    return np.where(outlasts, np.where(count > X, a, np.inf), np.nan)


def to_terms(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms before the first of 16 digits, and their number: 0 where that end is not certain."""
    alive = np.logical_and.accumulate(np.abs(values) < TERM_LIMIT, 1)
    lengths = alive.sum(1)
    lengths[np.isnan(values[np.arange(len(values)), np.minimum(lengths, TERMS - 1)])] = 0
    return np.where(alive, values, 0).astype(np.int64), lengths

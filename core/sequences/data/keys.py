"""64-bit keys of sequences and of their parts, for merging, splitting and finding overlaps.

A key is a weighted sum of the terms modulo 2^64, so it is the same on every machine and for every seed.

Shapes: n sequences, T terms, W = T - 44 windows.
"""

import numpy as np

from core.sequences.data.arrays import MIN_LENGTH, TERMS

WINDOW = 45
"""Sequences with this many consecutive terms in common are shifted copies."""


def scramble(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, after which every bit depends on all of the input's."""
    keys = (keys ^ (keys >> 30)) * 0xBF58476D1CE4E5B9
    keys = (keys ^ (keys >> 27)) * 0x94D049BB133111EB
    return keys ^ (keys >> 31)


WEIGHTS = scramble(np.arange(1, TERMS + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15) | 1
LENGTH_KEYS = scramble(~np.arange(TERMS + 1, dtype=np.uint64))


def whole_keys(terms: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
    """uint64 [n]"""
    return terms.view(np.uint64) @ WEIGHTS[: terms.shape[1]] + LENGTH_KEYS[lengths]


def prefix_keys(terms: np.ndarray) -> np.ndarray:
    """uint64 [n, 35]: the whole key of each prefix that could be a sequence but holds no window."""
    sums = np.cumsum(terms.view(np.uint64) * WEIGHTS, 1) + LENGTH_KEYS[1:]
    return sums[:, MIN_LENGTH - 1 : WINDOW - 1]


def window_keys(terms: np.ndarray, lengths: np.ndarray, size: int = WINDOW) -> tuple[np.ndarray, np.ndarray]:
    """uint64 [n, W], and bool [n, W]: whether the window lies within its sequence."""
    starts = range(terms.shape[1] - size + 1)
    keys = np.stack([whole_keys(terms[:, start : start + size], size) for start in starts], 1)
    return keys, np.array(starts) + size <= lengths[:, None]


def split_of(keys: np.ndarray, held_out_percent: int) -> np.ndarray:
    """int8 [n]: 0 for training; 1 for validation and 2 for testing, each with `held_out_percent` of keys."""
    percentile = (scramble(keys) % 100).astype(np.int8)
    return (percentile < 2 * held_out_percent).astype(np.int8) + (percentile < held_out_percent)


def synthetic_splits(terms: np.ndarray) -> np.ndarray:
    """By the first ten terms, which all sequences have, so that a finite one goes with its continuations."""
    return split_of(whole_keys(terms[:, :MIN_LENGTH], MIN_LENGTH), held_out_percent=5)


def is_among(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Like `np.isin` for a sorted `known`, which it does not sort again on each call."""
    if not len(known):
        return np.zeros(keys.shape, bool)
    return known[np.minimum(np.searchsorted(known, keys), len(known) - 1)] == keys

"""Finding the training sequences that would give an evaluation sequence of the other source away.

Two sequences overlap if they have 45 consecutive terms in common, or if the synthetic one is shorter than
that and is how the OEIS one starts. Equal sequences are the plainest case.
"""

import numpy as np

from core.sequences.data.arrays import Sequences
from core.sequences.data.keys import WINDOW, is_among, prefix_keys, whole_keys, window_keys

CHUNK = 2**14


def synthetic_marks(terms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """uint64 [n, 6]: keys of which one is among an OEIS sequence's marks if the two overlap."""
    windows, within = window_keys(terms, lengths)
    return np.where(within, windows, whole_keys(terms, lengths)[:, None])


def oeis_marks(sequences: Sequences) -> np.ndarray:
    """uint64 [n, 41]"""
    windows, _ = window_keys(sequences.terms, sequences.lengths)
    return np.concatenate([windows, prefix_keys(sequences.terms)], 1)


def synthetic_overlaps(synthetic: Sequences, oeis: Sequences) -> np.ndarray:
    """bool, for each synthetic sequence: whether it overlaps any of `oeis`."""
    known = np.sort(oeis_marks(oeis), None)
    chunks = (synthetic[start : start + CHUNK] for start in range(0, len(synthetic), CHUNK))
    return np.concatenate([is_among(synthetic_marks(c.terms, c.lengths), known).any(1) for c in chunks])


def safe_lengths(terms: np.ndarray, lengths: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The lengths, cut just short of the first window that is among the sorted marks `known`."""
    windows, within = window_keys(terms, lengths)
    shared = is_among(windows, known) & within
    return np.where(shared.any(1), shared.argmax(1) + WINDOW - 1, lengths)

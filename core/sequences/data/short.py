"""OEIS's short sequences: those with 10 to 49 terms below 10^15, most of which grow fast.

Their last term is the one that is asked for. So two sequences overlap if the last ten terms of one stand
anywhere in the other.
"""

import numpy as np

from core.sequences.data.arrays import MIN_LENGTH, TERMS
from core.sequences.data.entries import Entry
from core.sequences.data.keys import is_among, whole_keys, window_keys
from core.sequences.data.overlap import CHUNK

Rows = tuple[np.ndarray, np.ndarray]
"""Terms [n, T] and lengths [n]."""


def short_entries(entries: list[Entry]) -> list[Entry]:
    """Of several with the same terms, the first."""
    first: dict[tuple[int, ...], Entry] = {}
    for entry in entries:
        if MIN_LENGTH <= len(terms := entry.unbroken) < TERMS:
            first.setdefault(terms, entry)
    return list(first.values())


def _runs(terms: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """uint64 [n, W] and [n]: the keys of every ten terms in a row, and of the last ten."""
    ends = np.take_along_axis(terms, lengths[:, None] + np.arange(-MIN_LENGTH, 0), 1)
    last = whole_keys(ends, MIN_LENGTH)
    runs, within = window_keys(terms, lengths, MIN_LENGTH)
    return np.where(within, runs, last[:, None]), last


def short_marks(terms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """uint64 [n, W]: keys of which two of these sequences share one if they overlap."""
    runs, last = _runs(terms, lengths)
    return np.where(is_among(runs, np.sort(last)), runs, last[:, None])


def overlapping(rows: Rows, others: Rows) -> np.ndarray:
    """bool [n]: whether each of `rows` overlaps any of `others`."""
    known_runs, known_last = (np.sort(keys, None) for keys in _runs(*others))
    found = np.zeros(len(rows[0]), bool)
    for start in range(0, len(found), CHUNK):
        runs, last = _runs(*(array[start : start + CHUNK] for array in rows))
        found[start : start + CHUNK] = is_among(runs, known_last).any(1) | is_among(last, known_runs)
    return found

"""Sequences as NumPy arrays, and their files in the data stage's folder.

Shapes: n sequences, T = 50 terms, C = 10 classes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

TERMS = 50
TERM_LIMIT = 10**15
"""Terms are smaller than this in size, so they have at most 15 digits."""
MIN_LENGTH = 10
BOUND = 100

GRAMMAR_CLASSES = ("polynomial", "exponential", "trigonometric", "prime", "modulo", "periodic", "finite")
COMPUTED_CLASSES = ("bounded", "increasing", "unique")
CLASSES = GRAMMAR_CLASSES + COMPUTED_CLASSES
UNKNOWN = -1
COMPLEXITY = ("length", "depth", "leaves")
SPLITS = ("train", "valid", "test")
LONG_FILES = ("oeis_train.long_terms.npy", "oeis_train.long_lengths.npy")


@dataclass(frozen=True)
class Sequences:
    terms: np.ndarray
    """int64 [n, T], zero after a sequence's end."""
    lengths: np.ndarray
    """int64 [n]"""
    labels: np.ndarray
    """int8 [n, C]: 1, 0 or UNKNOWN, in the order of CLASSES."""
    complexity: np.ndarray
    """float32 [n, 3], in the order of COMPLEXITY. NaN where no formula is known."""

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    @classmethod
    def unlabelled(cls, terms: np.ndarray, lengths: np.ndarray) -> Self:
        """Sequences of which only the terms, and so the computed classes, are known."""
        labels = np.full((len(terms), len(CLASSES)), UNKNOWN, np.int8)
        labels[:, len(GRAMMAR_CLASSES) :] = computed_classes(terms, lengths)
        return cls(terms, lengths, labels, np.full((len(terms), len(COMPLEXITY)), np.nan, np.float32))

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        """The first 50 terms of each list."""
        return cls.unlabelled(*pad(lists, TERMS))

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def pad(lists: Sequence[Sequence[int]], width: int) -> tuple[np.ndarray, np.ndarray]:
    """int64 [n, width] and [n]: each list's first terms, and how many they are."""
    terms = np.zeros((len(lists), width), np.int64)
    for row, values in zip(terms, lists, strict=True):
        row[: len(values)] = values[:width]
    return terms, np.array([min(len(values), width) for values in lists], np.int64)


def present(lengths: np.ndarray, width: int = TERMS) -> np.ndarray:
    """bool [n, T]: which places hold a term."""
    return np.arange(width) < lengths[:, None]


def computed_classes(terms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """bool [n, 3]: all within 100, never decreasing, no repeats."""
    padding = ~present(lengths)
    # Padding that goes on rising neither decreases nor repeats.
    rising = np.where(padding, TERM_LIMIT + np.arange(TERMS), terms)
    increasing = (rising[:, 1:] >= rising[:, :-1]).all(1)
    rising.sort(1)
    unique = (rising[:, 1:] != rising[:, :-1]).all(1)
    return np.stack([(np.abs(terms) <= BOUND).all(1), increasing, unique], 1)


def array_paths(folder: Path, split: str) -> list[Path]:
    return [folder / f"{split}.{field.name}.npy" for field in fields(Sequences)]


def _mapped(path: Path) -> np.ndarray:
    """Shared by the processes of a node. Copy-on-write, since `torch.from_numpy` wants writable memory."""
    return np.asarray(np.load(path, mmap_mode="c"))


def load_splits(folder: Path) -> dict[str, Sequences]:
    """`train`, `valid` and `test`; with an OEIS file also `oeis_train`, `oeis_valid` and `oeis_test`, and
    with `data.oeis_short` likewise `oeis_short_train` and so on.

    Rows are shuffled, so the first rows of a split are a fair sample of it.
    """
    paths = {
        prefix + split: array_paths(folder, prefix + split)
        for prefix in ("", "oeis_", "oeis_short_")
        for split in SPLITS
    }
    return {split: Sequences(*map(_mapped, files)) for split, files in paths.items() if files[0].exists()}


def load_long_terms(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `oeis_train` with up to 80 terms, and their lengths, for training on later windows.

    A row ends before it would have 45 consecutive terms in common with any evaluation sequence.
    """
    terms, lengths = (_mapped(folder / name) for name in LONG_FILES)
    return terms, lengths

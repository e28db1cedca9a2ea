"""Merging equal sequences: their labels are united, and the shortest formula is kept."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.sequences.data.arrays import CLASSES, COMPLEXITY, TERMS, Sequences
from core.sequences.data.keys import whole_keys


@dataclass(frozen=True)
class Batch:
    sequences: Sequences
    formulas: Callable[[np.ndarray], np.ndarray]
    """The text for the rows where a mask is true. Writing is slow, so only winners are written."""


class Merger:
    """Distinct sequences in the order of their first appearance."""

    def __init__(self, capacity: int, with_formulas: bool) -> None:
        self._rows: dict[int, int] = {}
        self.formulas = np.empty(capacity, object) if with_formulas else None
        self.sequences = Sequences(
            np.empty((capacity, TERMS), np.int64),
            np.empty(capacity, np.int64),
            np.empty((capacity, len(CLASSES)), np.int8),
            np.empty((capacity, len(COMPLEXITY)), np.float32),
        )

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, batch: Batch, limit: int) -> None:
        """Take new sequences until there are `limit`. One with no complexity adds nothing to an equal."""
        drawn, kept, before = batch.sequences, self.sequences, len(self)
        rows = self._find_rows(whole_keys(drawn.terms, drawn.lengths), limit)
        text_lengths = drawn.complexity[:, 0]

        shortest_first = np.argsort(text_lengths, kind="stable")
        shortest_first = shortest_first[rows[shortest_first] < limit]
        distinct, first = np.unique(rows[shortest_first], return_index=True)
        best, is_new = shortest_first[first], distinct >= before
        for name, array in vars(kept).items():
            array[before : len(self)] = getattr(drawn, name)[best[is_new]]

        wins = np.zeros(len(drawn), bool)
        wins[best] = is_new | (text_lengths[best] < kept.complexity[distinct, 0])
        kept.complexity[rows[wins]] = drawn.complexity[wins]
        if self.formulas is not None:
            self.formulas[rows[wins]] = batch.formulas(wins)

        places, classes = np.nonzero((drawn.labels == 1) & ((rows < limit) & (text_lengths > 0))[:, None])
        kept.labels[rows[places], classes] = 1

    def _find_rows(self, keys: np.ndarray, limit: int) -> np.ndarray:
        """Each key's row, which is the next free one for a new key, or `limit` when none is free."""
        known = self._rows
        rows = [
            known.setdefault(key, len(known)) if len(known) < limit else known.get(key, limit)
            for key in keys.tolist()
        ]
        return np.array(rows, np.intp)

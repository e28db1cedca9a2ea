"""What a corpus or a file of sequences is made of, as rows of a table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from typing import Any

import numpy as np

from core.errors import InputError
from core.files import quoted
from core.sequences.data.arrays import CLASSES, COMPLEXITY, MIN_LENGTH, SPLITS, TERMS, UNKNOWN, Sequences
from core.sequences.data.corpus import Corpus
from core.sequences.data.entries import Entry, to_arrays
from core.sequences.data.oeis import shared_splits, usable
from core.sequences.data.parser import sequences_of

Rows = list[dict[str, Any]]


class Tally:
    """Sums, each with the number of sequences that it was taken over."""

    def __init__(self) -> None:
        self.sums: Counter[str] = Counter()
        self.among: Counter[str] = Counter()

    def add(self, name: str, values: np.ndarray | Sequence[bool]) -> None:
        self.sums[name] += int(np.sum(values, dtype=np.int64))
        self.among[name] += len(values)

    def add_sequences(self, sequences: Sequences) -> None:
        self.add("sequences", np.ones(len(sequences)))
        self.add(f"{TERMS} terms", sequences.lengths == TERMS)
        for name, labels in zip(CLASSES, sequences.labels.T, strict=True):
            self.add(name, labels[labels != UNKNOWN])

    def rows(self) -> Rows:
        """A row that starts with `mean` has no count; for the others the mean is a share."""
        return [
            {
                "measure": name,
                "count": None if name.startswith("mean") else self.sums[name],
                "of": among,
                "mean": round(self.sums[name] / among, 4),
            }
            for name, among in self.among.items()
            if among
        ]


def corpus_makeup(parts: Iterable[Corpus]) -> Rows:
    tally = Tally()
    for part in parts:
        tally.add_sequences(part.sequences)
        for place, split in enumerate(SPLITS):
            tally.add(split, part.splits == place)
        known = ~np.isnan(part.sequences.complexity[:, 0])
        tally.add("recurrences", ~known)
        tally.add("mean terms", part.sequences.lengths)
        for name, values in zip(COMPLEXITY, part.sequences.complexity[known].T, strict=True):
            tally.add(f"mean formula {name}", values)
    return tally.rows()


def entries_makeup(entries: list[Entry]) -> Rows:
    tally = Tally()
    sequences = to_arrays(entries)
    tally.add_sequences(sequences)
    tally.add(f"under {MIN_LENGTH} terms", sequences.lengths < MIN_LENGTH)
    tally.add("with gaps", [None in entry.terms for entry in entries])
    tally.add("ended by a term beyond 15 digits", [entry.cut for entry in entries])
    distinct = usable(entries)
    tally.add("usable as data.oeis", np.arange(len(entries)) < len(distinct))
    splits = shared_splits(to_arrays(distinct))
    for place, split in enumerate(SPLITS):
        tally.add(split, splits == place)
    tally.add("mean terms", np.array([len(entry.terms) for entry in entries]))
    return tally.rows()


def verified(part: Corpus) -> Corpus:
    assert part.formulas is not None
    computed, stored = sequences_of(part.formulas.tolist()), part.sequences
    wrong = (computed.terms != stored.terms).any(1) | (computed.lengths != stored.lengths)
    if wrong.any():
        raise InputError(f"the terms stored with {quoted(part.formulas[wrong][0])} are not that formula's")
    return part


def _listed(terms: Iterable[int | None]) -> str:
    return ", ".join("?" if term is None else str(term) for term in terms)


def corpus_rows(parts: Iterable[Corpus], count: int) -> Rows:
    rows = (
        {
            "formula": formula,
            "split": SPLITS[split],
            "classes": " ".join(compress(CLASSES, labels == 1)),
            "terms": _listed(terms[:length]),
        }
        for part in parts
        if part.formulas is not None
        for formula, split, terms, length, labels, _ in zip(
            part.formulas, part.splits, *vars(part.sequences).values(), strict=True
        )
    )
    return list(islice(rows, count))


def entry_rows(entries: Iterable[Entry]) -> Rows:
    return [{"id": entry.name, "cut": entry.cut, "terms": _listed(entry.terms)} for entry in entries]

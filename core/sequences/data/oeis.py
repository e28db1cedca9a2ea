"""OEIS as an evaluation set: the usable sequences, their labels and their splits."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from core.errors import InputError
from core.files import line_error, quoted, read_table
from core.sequences.data.arrays import GRAMMAR_CLASSES, TERMS, Sequences, pad
from core.sequences.data.entries import Entry, parse_labels, to_arrays
from core.sequences.data.keys import split_of, whole_keys, window_keys
from core.sequences.data.readers import read_sequences
from core.sequences.data.short import short_entries

LONG_TERMS = 80
HELD_OUT_PERCENT = 10


@dataclass(frozen=True)
class Oeis:
    sequences: Sequences
    splits: np.ndarray
    """Places in SPLITS."""
    long_terms: np.ndarray
    """int64 [n, 80]: the same sequences with more of their terms."""
    long_lengths: np.ndarray
    short: Sequences
    """Other sequences, which have fewer than 50 terms."""


def with_labels(entries: list[Entry], path: Path) -> list[Entry]:
    """The entries, with the classes that the table at `path` gives for their ids, whatever their case."""
    rows = read_table(path, ["id"])
    if not rows or not set(GRAMMAR_CLASSES) & set(rows[0].cells):
        raise InputError(
            f"{path} needs rows with an id and some of these columns: {', '.join(GRAMMAR_CLASSES)}"
        )
    labels: dict[str, dict[str, int]] = {}
    for row in rows:
        name, found = row.cells["id"], parse_labels(row, path)
        if labels.setdefault(name.upper(), found) != found:
            raise line_error(path, row.line, f"{quoted(name)} is there twice, with other labels")
    if labels.keys().isdisjoint(entry.name.upper() for entry in entries):
        raise InputError(f"no id in {path} is the name of a sequence, such as {quoted(entries[0].name)}")
    return [replace(entry, labels=entry.labels | labels.get(entry.name.upper(), {})) for entry in entries]


def shared_splits(sequences: Sequences, marks: np.ndarray | None = None) -> np.ndarray:
    """80/10/10 by a hash: the least among the sequences that a chain of common `marks` [n, W] joins.

    By default those are the windows, which join shifted copies.
    """
    if marks is None:
        marks, _ = window_keys(sequences.terms, sequences.lengths)
    distinct, places = np.unique(marks, return_inverse=True)
    keys = whole_keys(sequences.terms, sequences.lengths)
    while True:
        least = np.full(len(distinct), np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(least, places, keys[:, None])
        keys, before = least[places].min(1), keys
        if np.array_equal(keys, before):
            return split_of(keys, HELD_OUT_PERCENT)


def usable(entries: list[Entry]) -> list[Entry]:
    """Those with 50 terms of at most 15 digits. Of several with the same 50, the first."""
    first: dict[tuple[int, ...], Entry] = {}
    for entry in entries:
        if len(terms := entry.unbroken[:TERMS]) == TERMS:
            first.setdefault(terms, entry)
    return list(first.values())


def read_oeis(path: Path, labels_path: Path | None = None) -> Oeis:
    everything = read_sequences(path)
    entries = usable(everything)
    if not entries:
        raise InputError(f"{path} has no sequence with {TERMS} terms of at most 15 digits")
    sequences = to_arrays(with_labels(entries, labels_path) if labels_path else entries)
    longer = pad([entry.unbroken for entry in entries], LONG_TERMS)
    return Oeis(sequences, shared_splits(sequences), *longer, to_arrays(short_entries(everything)))

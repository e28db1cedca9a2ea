"""The data stage: builds the corpus, reads OEIS, and writes the splits as arrays that can be mapped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from core.errors import InputError
from core.sequences.data.arrays import LONG_FILES, MIN_LENGTH, SPLITS, TERMS, Sequences, array_paths, present
from core.sequences.data.corpus import Corpus, build_corpus
from core.sequences.data.keys import is_among, scramble, whole_keys
from core.sequences.data.oeis import Oeis, read_oeis, shared_splits
from core.sequences.data.overlap import CHUNK, oeis_marks, safe_lengths, synthetic_marks, synthetic_overlaps
from core.sequences.data.settings import DataSettings
from core.sequences.data.short import Rows, overlapping, short_marks
from core.workload import Metrics, Run

UNUSED = -1


def prepare(config: Mapping[str, Any], run: Run) -> Metrics:
    # OEIS comes first, so that a malformed file is refused before the corpus is built.
    oeis = read_oeis(run.inputs["oeis"], run.inputs.get("oeis_labels")) if "oeis" in run.inputs else None
    settings = DataSettings.model_validate(
        {**config, **{name: str(path) for name, path in run.inputs.items()}}
    )
    corpus = build_corpus(settings, run.threads, run.progress, with_formulas=False)
    splits = corpus.splits
    if oeis:
        leaks = synthetic_overlaps(corpus.sequences, oeis.sequences[oeis.splits > 0])
        long_leaks = np.zeros(len(oeis.splits), bool)
        if settings.oeis_short:
            held_out = _rows(_save_short(run.dir, oeis, corpus))
            leaks |= overlapping(_rows(corpus.sequences), held_out)
            long_leaks = overlapping((oeis.long_terms, oeis.long_lengths), held_out)
        _save_oeis(run.dir, oeis, corpus, long_leaks)
        splits = np.where(leaks & (splits == 0), UNUSED, splits)
    _save_splits(run.dir, "", corpus.sequences, splits)
    return {}


def _rows(sequences: Sequences) -> Rows:
    return sequences.terms, sequences.lengths


def _save_short(folder: Path, oeis: Oeis, corpus: Corpus) -> Sequences:
    """Gives the sequences that it holds out."""
    if not len(short := oeis.short):
        raise InputError(
            f"data.oeis_short is set, but the OEIS file has no sequence of {MIN_LENGTH} to {TERMS - 1} terms"
        )
    splits = shared_splits(short, short_marks(*_rows(short)))
    others = Sequences.join([corpus.sequences[corpus.splits > 0], oeis.sequences[oeis.splits > 0]])
    splits = np.where(overlapping(_rows(short), _rows(others)) & (splits == 0), UNUSED, splits)
    _refuse_empty(splits, "short")
    _save_splits(folder, "oeis_short_", short, splits)
    return short[splits > 0]


def _refuse_empty(splits: np.ndarray, kind: str) -> None:
    if empty := [name for place, name in enumerate(SPLITS) if place not in splits]:
        raise InputError(f"the OEIS file's {len(splits)} {kind} sequences leave its {empty[0]} split empty")


def _save_oeis(folder: Path, oeis: Oeis, corpus: Corpus, leaks: np.ndarray) -> None:
    """`leaks` marks the sequences that are already known to give an evaluation sequence away."""
    held_out = corpus.sequences[corpus.splits > 0]
    synthetic = synthetic_marks(held_out.terms, held_out.lengths)
    own = oeis_marks(oeis.sequences)
    leaks = leaks | is_among(own, np.sort(synthetic, None)).any(1)
    splits = np.where(leaks & (oeis.splits == 0), UNUSED, oeis.splits)
    _refuse_empty(splits, "usable")
    training = _save_splits(folder, "oeis_", oeis.sequences, splits)[0]

    known = np.sort(np.concatenate([synthetic, own[oeis.splits > 0]], None))
    terms = oeis.long_terms[training]
    lengths = safe_lengths(terms, oeis.long_lengths[training], known)
    for name, array in zip(LONG_FILES, (terms * present(lengths, terms.shape[1]), lengths), strict=True):
        np.save(folder / name, array)


def _save_splits(folder: Path, prefix: str, sequences: Sequences, splits: np.ndarray) -> list[np.ndarray]:
    """Gives each split's rows, in the order saved: that of a hash, since later rows have longer formulas."""
    shuffled = np.argsort(scramble(whole_keys(sequences.terms, sequences.lengths)))
    saved = [shuffled[splits[shuffled] == place] for place in range(len(SPLITS))]
    for split, rows in zip(SPLITS, saved, strict=True):
        for path, array in zip(array_paths(folder, prefix + split), vars(sequences).values(), strict=True):
            _save_rows(path, array, rows)
    return saved


def _save_rows(path: Path, array: np.ndarray, rows: np.ndarray) -> None:
    """`np.save(path, array[rows])` without a second copy of the corpus in memory."""
    header = np.lib.format.header_data_from_array_1_0(array) | {"shape": (len(rows), *array.shape[1:])}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), CHUNK):
            file.write(array.take(rows[start : start + CHUNK], 0).data)

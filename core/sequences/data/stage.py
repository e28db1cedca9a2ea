"""The data stage: builds the corpus, reads OEIS, and writes the splits as arrays that can be mapped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from core.errors import InputError
from core.sequences.data.arrays import LONG_FILES, SPLITS, Sequences, array_paths, present
from core.sequences.data.corpus import Corpus, build_corpus
from core.sequences.data.keys import is_among, scramble, whole_keys
from core.sequences.data.oeis import Oeis, read_oeis
from core.sequences.data.overlap import CHUNK, oeis_marks, safe_lengths, synthetic_marks, synthetic_overlaps
from core.sequences.data.settings import DataSettings
from core.workload import Metrics, Run

UNUSED = -1


def prepare(config: Mapping[str, Any], run: Run) -> Metrics:
    # OEIS comes first, so that a malformed file is refused before the corpus is built.
    oeis = read_oeis(run.inputs["oeis"], run.inputs.get("oeis_labels")) if "oeis" in run.inputs else None
    corpus = build_corpus(DataSettings(**config), run.threads, run.progress, with_formulas=False)
    splits = corpus.splits
    if oeis:
        _save_oeis(run.dir, oeis, corpus)
        leaks = synthetic_overlaps(corpus.sequences, oeis.sequences[oeis.splits > 0])
        splits = np.where(leaks & (splits == 0), UNUSED, splits)
    _save_splits(run.dir, "", corpus.sequences, splits)
    return {}


def _save_oeis(folder: Path, oeis: Oeis, corpus: Corpus) -> None:
    held_out = corpus.sequences[corpus.splits > 0]
    synthetic = synthetic_marks(held_out.terms, held_out.lengths)
    own = oeis_marks(oeis.sequences)
    leaks = is_among(own, np.sort(synthetic, None)).any(1)
    splits = np.where(leaks & (oeis.splits == 0), UNUSED, oeis.splits)
    if empty := [name for place, name in enumerate(SPLITS) if place not in splits]:
        raise InputError(f"the OEIS file's {len(splits)} usable sequences leave its {empty[0]} split empty")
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

"""Sequences as Parquet, for a built corpus and for imported files.

Columns: `terms` (a list, null for a gap) and one for each class (null if unknown). A corpus adds `split`,
`formula` and the formula's complexity; imported files add `id` and `cut`.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.errors import InputError
from core.sequences.data.arrays import (
    CLASSES,
    COMPLEXITY,
    GRAMMAR_CLASSES,
    SPLITS,
    TERM_LIMIT,
    TERMS,
    UNKNOWN,
    Sequences,
    present,
)
from core.sequences.data.corpus import Corpus
from core.sequences.data.entries import Entry, to_arrays

ROWS = 2**16
MAX_ENTRY_TERMS = 50_000_000
COMPLEXITY_COLUMNS = tuple(f"formula_{name}" for name in COMPLEXITY)


def _label_columns(sequences: Sequences) -> dict[str, pa.Array]:
    columns = zip(CLASSES, sequences.labels.T, strict=True)
    return {name: pa.array(labels == 1, mask=labels == UNKNOWN) for name, labels in columns}


def _write(tables: Iterator[pa.Table], path: Path) -> None:
    first = next(tables)
    options = {"compression": "zstd", "use_dictionary": ["split"], "write_statistics": False}
    with pq.ParquetWriter(path, first.schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def write_corpus(corpus: Corpus, path: Path) -> None:
    def table(rows: slice) -> pa.Table:
        assert corpus.formulas is not None
        part = corpus.sequences[rows]
        ends = np.append(0, part.lengths.cumsum())
        columns = {
            "split": pa.array(SPLITS).take(corpus.splits[rows]),
            "formula": pa.array(corpus.formulas[rows], pa.string()),
            "terms": pa.ListArray.from_arrays(ends, part.terms[present(part.lengths)]),
        }
        for name, values in zip(COMPLEXITY_COLUMNS, part.complexity.T, strict=True):
            columns[name] = pa.array(values, from_pandas=True).cast(pa.int16())
        return pa.table(columns | _label_columns(part))

    _write((table(slice(start, start + ROWS)) for start in range(0, len(corpus.splits), ROWS)), path)


def write_entries(entries: Sequence[Entry], path: Path) -> None:
    def table(part: Sequence[Entry]) -> pa.Table:
        columns = {
            "id": [entry.name for entry in part],
            "terms": pa.array([entry.terms for entry in part], pa.list_(pa.int64())),
            "cut": [entry.cut for entry in part],
        }
        return pa.table(columns | _label_columns(to_arrays(part)))

    _write((table(entries[start : start + ROWS]) for start in range(0, len(entries), ROWS)), path)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            if "terms" not in file.schema_arrow.names:
                raise InputError(f"{path} needs a column `terms` that holds lists of whole numbers")
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot read {path} as sequences: {str(error).splitlines()[0]}") from error


def _terms(batch: pa.RecordBatch) -> pa.ListArray:
    return batch["terms"].cast(pa.list_(pa.int64())).fill_null([])


def read_entries(path: Path) -> list[Entry]:
    with _opened(path) as file:
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        counts = (max(group.column(c).num_values for c in range(group.num_columns)) for group in groups)
        if sum(counts) > MAX_ENTRY_TERMS:
            raise InputError(f"{path} has more than the limit of {MAX_ENTRY_TERMS:,} terms")
        rows = chain.from_iterable(map(_rows, file.iter_batches(ROWS)))
        return [_entry(number, row) for number, row in enumerate(rows, 1)]


def _rows(batch: pa.RecordBatch) -> Iterable[dict]:
    columns = {name.lower(): batch[name] for name in batch.schema.names}
    flags = {name: columns[name].cast(pa.bool_()) for name in (*GRAMMAR_CLASSES, "cut") if name in columns}
    names = {name: columns[name].cast(pa.string()) for name in ("id", "name", "formula") if name in columns}
    return pa.table({"terms": _terms(batch)} | flags | names).to_pylist()


def _entry(number: int, row: dict) -> Entry:
    terms = row["terms"]
    end = next((place for place, term in enumerate(terms) if term and abs(term) >= TERM_LIMIT), None)
    name = row.get("id") or row.get("name") or row.get("formula") or f"row {number}"
    labels = {name: int(row[name]) for name in GRAMMAR_CLASSES if row.get(name) is not None}
    return Entry(name, tuple(terms[:end]), end is not None or bool(row.get("cut")), labels)


def is_corpus(path: Path) -> bool:
    with _opened(path) as file:
        return {"split", "formula", *CLASSES, *COMPLEXITY_COLUMNS} <= set(file.schema_arrow.names)


def read_corpus(path: Path) -> Iterator[Corpus]:
    """A corpus in parts, so that the largest takes little memory."""
    with _opened(path) as file:
        for batch in file.iter_batches(ROWS):
            lists = pc.list_slice(_terms(batch), 0, TERMS)
            lengths = lists.value_lengths().to_numpy().astype(np.int64)
            terms = np.zeros((len(lengths), TERMS), np.int64)
            terms[present(lengths)] = lists.flatten().to_numpy()
            labels = [batch[name].cast(pa.int8()).fill_null(UNKNOWN) for name in CLASSES]
            complexity = [batch[name].cast(pa.float32()).fill_null(np.nan) for name in COMPLEXITY_COLUMNS]
            splits = pc.index_in(batch["split"], pa.array(SPLITS)).to_numpy()
            formulas = batch["formula"].cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False)
            yield Corpus(
                Sequences(terms, lengths, np.stack(labels, 1), np.stack(complexity, 1)), splits, formulas
            )

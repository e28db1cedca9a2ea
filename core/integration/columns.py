"""A stored split, encoded a column at a time: a loop over the tokens of millions of pairs takes minutes."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.errors import InputError
from core.integration.batches import Expressions, Pairs, spell_out
from core.integration.corpus.splits import load_table, spell
from core.integration.encodings.base import END, Encoding
from core.integration.expressions.terms import without_coefficients
from core.integration.expressions.tree import from_prefix, read_tokens
from core.integration.settings import Targets

_ROWS_AT_ONCE = 20_000


def load_pairs(
    folder: Path, split: str, encoding: Encoding, device: str, targets: Targets = "answers"
) -> Pairs:
    table = load_table(folder, split)
    answers = table["antiderivative"] if targets == "answers" else _as_terms(table["antiderivative"])
    try:
        return Pairs(_encode(table["integrand"], encoding, device), _encode(answers, encoding, device))
    except InputError as error:
        raise InputError(f"in the {split} split, {error}: set encoding to digits") from error


def _as_terms(answers: pa.ChunkedArray) -> pa.ChunkedArray:
    trees = (from_prefix(read_tokens(line)) for line in answers.to_pylist())
    return pa.chunked_array([[spell(without_coefficients(tree)) for tree in trees]])


def _encode(column: pa.ChunkedArray, encoding: Encoding, device: str) -> Expressions:
    parts = [
        _encode_lines(column.slice(start, _ROWS_AT_ONCE).combine_chunks(), encoding)
        for start in range(0, len(column), _ROWS_AT_ONCE)
    ]
    ids, values = zip(*parts, strict=True)
    return Expressions(np.concatenate(ids), np.concatenate(values) if encoding.has_values else None, device)


def _encode_lines(lines: pa.Array, encoding: Encoding) -> tuple[np.ndarray, np.ndarray | None]:
    """Spell each distinct word once, then copy its spelling to wherever it stands."""
    split = pc.split_pattern(lines, " ")
    words = split.values.dictionary_encode()
    ids, values, sizes = spell_out(read_tokens(" ".join(words.dictionary.to_pylist())), encoding)
    codes: np.ndarray = np.from_dlpack(words.indices)
    ends = sizes[codes].cumsum()
    places = np.arange(ends[-1]) + (sizes.cumsum()[codes] - ends).repeat(sizes[codes])
    offsets: np.ndarray = np.from_dlpack(split.offsets)
    line_ends = ends[offsets[1:] - 1]
    return (
        np.insert(ids[places], line_ends, END),
        np.insert(values[places], line_ends, 0) if encoding.has_values else None,
    )

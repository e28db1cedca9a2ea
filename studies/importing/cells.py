"""A CSV or Parquet file as columns of trimmed text, with null for an empty cell."""

import csv
import re
import tempfile
import unicodedata
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.errors import InputError
from core.files import DELIMITERS, ROWS_BEFORE_HEADER, line_error, quoted, read_text, split_rows

SPARE = 3
"""Columns that are read beyond the header's, to find a row that has too many cells."""
UNSEEN = " \t\n\xa0\0\ufeff\u200b"


@dataclass(frozen=True)
class Cells:
    source: Path
    columns: dict[str, pa.Array]
    rows: np.ndarray
    """Each row's place among the file's."""
    describe: Callable[[int], str]

    def place(self, row: int) -> str:
        return self.describe(int(self.rows[row]))

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.place(row)}: {problem}")

    def take(self, rows: np.ndarray) -> "Cells":
        columns = {name: texts.take(rows) for name, texts in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[rows])

    def filled(self, name: str) -> np.ndarray:
        return self.columns[name].is_valid().to_numpy(zero_copy_only=False)


def read_parquet(path: Path) -> Cells:
    try:
        table = pq.read_table(path)
    except pa.ArrowException as error:
        raise InputError(f"{path} can't be read as Parquet: {error}") from error
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    columns = {
        name: _trimmed(column.cast(pa.string()))
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not (pa.types.is_nested(column.type) or pa.types.is_binary(column.type) or name.startswith("__"))
    }
    return Cells(path, columns, np.arange(len(table)), lambda row: f"row {row + 1}")


def read_csv(path: Path) -> Cells:
    text = read_text(path)
    line, delimiter, names = _header(text, path)
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise line_error(path, line, f"the column {quoted(twice[0])} is there twice")
    body = "".join(text.split("\n", line)[line:])

    def describe(row: int) -> str:
        return f"line {line + next(islice(split_rows(body, delimiter, path), row, None))[0]}"

    lines = split_rows("\n" * line + body, delimiter, path)
    if body.count('"') % 2:
        deque(lines, maxlen=0)  # Raises for a quote that is left open, after which DuckDB would drop all.
    try:
        columns = [_trimmed(column) for column in _split(body, delimiter, len(names) + SPARE).columns]
    except duckdb.Error as error:
        at = next((number for number, row in lines if len(row) > len(names)), line)
        raise line_error(path, at, f"this row doesn't fit the header, of {len(names)} columns") from error
    filled = np.stack([column.is_valid().to_numpy(zero_copy_only=False) for column in columns])
    kept = np.flatnonzero(filled.any(axis=0))
    for row in np.flatnonzero(filled[len(names) :, kept].any(axis=0))[:1]:
        problem = f"more cells than the {len(names)} columns; quote those that hold {delimiter!r}"
        raise InputError(f"{path}, {describe(row)}: {problem}")
    named = {name: column.take(kept) for name, column in zip(names, columns, strict=False)}
    return Cells(path, named, np.arange(len(kept)), describe)


def _header(text: str, path: Path) -> tuple[int, str, list[str]]:
    """The line, delimiter and cells of the first row with the most names. A title or a run has fewer."""
    lines = ((number, match[0]) for number, match in enumerate(re.finditer(r".*\n?", text), 1))
    rows = [
        (number, delimiter, [unicodedata.normalize("NFC", cell).strip(UNSEEN) for cell in cells])
        for number, line in islice(((n, line) for n, line in lines if line.strip()), ROWS_BEFORE_HEADER)
        for delimiter in DELIMITERS
        for cells in csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
    ]
    if not rows:
        raise InputError(f"{path} is empty")
    return max(rows, key=lambda row: sum(bool(re.search(r"[^\W\d]", cell)) for cell in row[2]))


def _split(body: str, delimiter: str, width: int) -> pa.Table:
    """By DuckDB, which unlike Arrow takes rows of unequal lengths."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        # It reads a quote after a space as text.
        body = body.replace(f'{delimiter} "', f'{delimiter}"')
        (copy := Path(folder, "rows.csv")).write_text(body.removesuffix("\n") + "\n", encoding="utf-8")
        return database.sql(
            """FROM read_csv($path, delim = $delimiter, columns = $columns, header = false, quote = '"',
            escape = '"', auto_detect = false, null_padding = true, parallel = false)""",
            params={"path": str(copy), "delimiter": delimiter}
            | {"columns": {f"c{number}": "VARCHAR" for number in range(width)}},
        ).to_arrow_table()


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    texts = pc.utf8_trim(column.combine_chunks(), UNSEEN)
    return pc.if_else(pc.equal(texts, ""), None, texts)

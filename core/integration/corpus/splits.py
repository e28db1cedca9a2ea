"""A corpus on disk: one Parquet file for each split, holding prefix expressions as text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from core.errors import InputError
from core.integration.corpus.settings import HELD_OUT, MAX_PAIRS
from core.integration.expressions.tree import Expr, Token, read_tokens, to_prefix, write_tokens

SPLITS = ("train", "valid", "test", HELD_OUT)


class Row(NamedTuple):
    """A pair as it is stored: tokens joined by spaces, and the generator or table that it came from."""

    integrand: str
    antiderivative: str
    source: str


class Pair(NamedTuple):
    """Prefix tokens. In the held-out split, either is empty where the table's text could not be read."""

    integrand: list[Token]
    antiderivative: list[Token]


def spell(expr: Expr) -> str:
    return write_tokens(to_prefix(expr))


def write_splits(folder: Path, splits: Mapping[str, Sequence[Row]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in splits.items():
        columns = {
            field: pa.array([row[i] for row in rows], pa.string()) for i, field in enumerate(Row._fields)
        }
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", compression="zstd")


def split_names(folder: Path) -> list[str]:
    if names := [name for name in SPLITS if (folder / f"{name}.parquet").is_file()]:
        return names
    raise InputError(f"{folder} is not a corpus of integrals: it has no train.parquet")


def read_parquet(path: Path) -> pa.Table:
    try:
        file = pq.ParquetFile(path)
        if file.metadata.num_rows > MAX_PAIRS:
            raise InputError(f"{path} has more than the limit of {MAX_PAIRS:,} rows")
        return file.read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error


def load_table(folder: Path, split: str) -> pa.Table:
    """A split with the columns of `Row`, for work on whole columns."""
    table = read_parquet(path := folder / f"{split}.parquet")
    if table.schema.names != list(Row._fields) or not table.num_rows:
        raise InputError(f"{path} is not a split of a built corpus; `build --pairs` imports other files")
    return table


def load_split(folder: Path, split: str, limit: int | None = None) -> list[Pair]:
    """The first `limit` pairs of a split. Splits are stored shuffled, so those are a random sample."""
    table = load_table(folder, split).slice(0, limit)
    lines = zip(table["integrand"].to_pylist(), table["antiderivative"].to_pylist(), strict=True)
    return [Pair(read_tokens(integrand), read_tokens(antiderivative)) for integrand, antiderivative in lines]

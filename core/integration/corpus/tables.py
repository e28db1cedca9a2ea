"""Users' integrals: tables of typed text, Parquet, and the paper's two files of prefix expressions."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from core.errors import InputError
from core.files import numbered_lines, read_table, read_text
from core.integration.corpus.splits import read_parquet
from core.integration.expressions.parser import MAX_LENGTH, NAMES, parse
from core.integration.expressions.tree import Expr, from_prefix, read_tokens

INTEGRANDS_FILE = "p_expr.txt"
ANTIDERIVATIVES_FILE = "p_intg.txt"

_OTHER_WORDS = NAMES | {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "^", "**": "^"}
_FRACTION = re.compile(r"(-?\d+)/(\d+)")
_CONSTANT = re.compile(r"\+\s*[cC]$")


class Integral(NamedTuple):
    """One row of a file. An expression that is absent or can't be read is None, and `problem` says why."""

    text: str
    integrand: Expr | None
    antiderivative: Expr | None
    source: str
    problem: str
    line: int


def read_integrals(path: Path) -> list[Integral]:
    """A table with an `integrand` column, or a folder that holds the paper's two files."""
    if path.name in (INTEGRANDS_FILE, ANTIDERIVATIVES_FILE):
        raise InputError(
            f"name the folder that holds {INTEGRANDS_FILE} and {ANTIDERIVATIVES_FILE}, not {path}"
        )
    if path.is_dir():
        integrals = list(_paper_files(path))
    elif path.suffix.lower() == ".parquet":
        integrals = [_integral(row, line, parse_prefix) for line, row in enumerate(_parquet_rows(path), 1)]
    else:
        rows = read_table(path, ("integrand",))
        integrals = [_integral(_plain(row.cells), row.line, parse) for row in rows]
    if not integrals:
        raise InputError(f"{path} holds no integrals")
    return integrals


def _plain(cells: dict[str, str]) -> dict[str, str]:
    """Without the apostrophe that keeps a spreadsheet from running `-x`, and without an answer's `+ C`."""
    plain = {name: text.removeprefix("'") for name, text in cells.items()}
    if "antiderivative" in plain:
        plain["antiderivative"] = _CONSTANT.sub("", plain["antiderivative"])
    return plain


def parse_prefix(text: str) -> Expr:
    """Words between spaces. Operators may also have the names that SymPy gives them, such as `Mul`."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is longer than {MAX_LENGTH:,} characters")
    words = _FRACTION.sub(r"/ \1 \2", text.lower().replace("−", "-")).split()
    return from_prefix(read_tokens(" ".join(_OTHER_WORDS.get(word, word) for word in words)))


def _integral(cells: dict[str, str], line: int, read: Callable[[str], Expr]) -> Integral:
    trees: dict[str, Expr] = {}
    problem = ""
    for column in ("antiderivative", "integrand"):
        if column in cells:
            try:
                trees[column] = read(cells[column])
            except InputError as error:
                problem = str(error) if column == "integrand" else f"in the {column}, {error}"
    source = cells.get("source", "")
    return Integral(
        cells["integrand"], trees.get("integrand"), trees.get("antiderivative"), source, problem, line
    )


def _paper_files(folder: Path) -> Iterator[Integral]:
    integrands, answers = (
        list(numbered_lines(read_text(folder / name))) for name in (INTEGRANDS_FILE, ANTIDERIVATIVES_FILE)
    )
    if len(integrands) != len(answers):
        counts = f"{len(integrands):,} expressions and {ANTIDERIVATIVES_FILE} has {len(answers):,}"
        raise InputError(f"{folder}: {INTEGRANDS_FILE} has {counts}")
    for (line, integrand), (_, answer) in zip(integrands, answers, strict=True):
        yield _integral({"integrand": integrand, "antiderivative": answer}, line, parse_prefix)


def _parquet_rows(path: Path) -> list[dict[str, str]]:
    table = read_parquet(path)
    table = table.rename_columns([name.lower() for name in table.column_names])
    if "integrand" not in table.column_names:
        raise InputError(f"{path} needs the column integrand")
    return [
        {name: "" if cell is None else str(cell) for name, cell in row.items()} for row in table.to_pylist()
    ]


def write_paper_files(folder: Path, table: pa.Table) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, column in ((INTEGRANDS_FILE, "integrand"), (ANTIDERIVATIVES_FILE, "antiderivative")):
        (folder / name).write_text(
            "".join(f"{line}\n" for line in table[column].to_pylist()), encoding="utf-8"
        )

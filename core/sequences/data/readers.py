"""Files of sequences, told apart by their content.

OEIS's `stripped` file, its b-files and its internal format; tables with a header; a list on each line; one
term on each line; and our own Parquet.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from statistics import median_low
from typing import TypeVar

from core.errors import InputError
from core.files import line_error, numbered_lines, quoted, read_text
from core.sequences.data.entries import (
    Entry,
    parse_cells,
    parse_terms,
    split_cells,
)
from core.sequences.data.layouts import Line, find_lines

T = TypeVar("T")

INTERNAL_LINE = re.compile(r"%([A-Za-z]) +(A[0-9]{6})\b *(.*)")
SAMPLED_LINES = 200


def read_sequences(path: Path | str) -> list[Entry]:
    """Every sequence of a file, in its order."""
    path = Path(path)
    if is_parquet(path):
        from core.sequences.data.parquet import read_entries

        entries = read_entries(path)
    else:
        entries = _parse(read_text(path), path)
    if not entries:
        raise InputError(f"{path} holds no sequences")
    return entries


def is_parquet(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) == b"PAR1"
    return False


def _parse(text: str, path: Path) -> list[Entry]:
    if any(INTERNAL_LINE.match(line) for _, line in islice(numbered_lines(text), SAMPLED_LINES)):
        return _internal_format(text, path)
    lines = find_lines(text, path)
    if not lines:
        return []
    width = median_low(len(split_cells(line.text)) for line in lines[:SAMPLED_LINES])
    if width == 2 or (width == 1 and not lines[0].name):
        groups = groupby(lines, lambda line: line.name) if lines[0].name else [("", iter(lines))]
        return [_downwards(name or _file_name(path), list(group), width, path) for name, group in groups]
    return [
        Entry(
            line.name or f"line {line.number}", *_at(path, line.number, parse_terms, line.text), line.labels
        )
        for line in lines
    ]


def _file_name(path: Path) -> str:
    """OEIS calls the b-file of A000045 `b000045.txt`."""
    return re.sub(r"^b(?=[0-9]{6}$)", "A", path.name.split(".")[0])


def _at(path: Path, number: int, parse: Callable[..., T], value: object) -> T:
    try:
        return parse(value)
    except InputError as error:
        raise line_error(path, number, str(error)) from error


def _downwards(name: str, lines: list[Line], width: int, path: Path) -> Entry:
    """One sequence with a term on each line, after its index if `width` is 2, as in a b-file."""
    terms, previous = [], None
    for line in lines:
        cells = split_cells(line.text.partition("#")[0])
        if len(cells) != width or line.name != lines[0].name:
            wanted = "an index and a term" if width == 2 else "one term"
            raise line_error(path, line.number, f"expected {wanted}, as on the other lines")
        numbers, _ = _at(path, line.number, parse_cells, cells)
        if width == 2:
            index = numbers[0] if numbers else None
            if index is None or previous not in (None, index - 1):
                raise line_error(path, line.number, f"the index {quoted(cells[0])} does not follow the last")
            previous = index
        terms.append(cells[-1])
    return Entry(name, *parse_cells(terms), lines[0].labels)


def _internal_format(text: str, path: Path) -> list[Entry]:
    """Lines %S, %T and %U hold the terms. Older entries have the signed terms in %V, %W and %X."""
    parts: dict[str, dict[bool, list[str]]] = {}
    for number, line in numbered_lines(text):
        found = INTERNAL_LINE.match(line)
        if found and found[1] in "STUVWX":
            _at(path, number, parse_terms, found[3])
            parts.setdefault(found[2], {}).setdefault(found[1] in "VWX", []).extend(split_cells(found[3]))
        elif not found and re.match("%[S-X]", line):
            raise line_error(path, number, "expected an A-number and then terms")
    return [Entry(name, *parse_cells(cells[max(cells)])) for name, cells in parts.items()]

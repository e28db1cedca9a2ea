"""Rows of results, written as text, CSV, JSON, Markdown, LaTeX, HTML or Parquet."""

from __future__ import annotations

import csv
import io
import json
import math
import shutil
import sys
from collections.abc import Sequence
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from core.errors import InputError
from studies.analysis import escaping
from studies.analysis.sheet import Cell, Sheet, as_html, as_latex, as_markdown
from studies.analysis.text import as_text

if TYPE_CHECKING:
    import pyarrow as pa


class Format(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"
    md = "md"
    latex = "latex"
    html = "html"
    parquet = "parquet"


class Spread(StrEnum):
    """What follows the ±."""

    ci = "ci"
    sd = "sd"
    se = "se"
    none = "none"


FOR_PEOPLE = (Format.text, Format.md, Format.latex, Format.html)
SUFFIXES = {f".{format}": format for format in Format} | {
    "": Format.text,
    ".txt": Format.text,
    ".tex": Format.latex,
    ".markdown": Format.md,
}
MARKUP = {Format.md: as_markdown, Format.latex: as_latex, Format.html: as_html}


def resolve(format: Format | None, output: Path | None) -> Format:
    """Without a format, the file's suffix decides, or else it is text."""
    suffix = output.suffix.lower() if output else ""
    if not format and suffix not in SUFFIXES:
        known = ".txt, .md, .tex, .html, .csv, .json or .parquet"
        raise InputError(f"a table can't be written as {suffix}; end the name in {known}, or give --format")
    return format or SUFFIXES[suffix]


def write(rows: pa.Table, format: Format | None = None, output: Path | None = None) -> None:
    """Write rows to `output` or stdout."""
    format = resolve(format, output)
    if format in FOR_PEOPLE:
        write_sheets([plain_sheet(rows)], format, output, fold=False)
    elif format == Format.parquet:
        if output is None and sys.stdout.isatty():
            raise InputError("Parquet is binary: redirect it to a file")
        save(_parquet(rows), output)
    else:
        save((_csv(rows) if format == Format.csv else _json(rows)).encode(), output)


def write_sheets(
    sheets: Sequence[Sheet], format: Format = Format.text, output: Path | None = None, fold: bool = True
) -> None:
    """Text fits the terminal. In a pipe or a file it is folded only with `fold`."""
    if format == Format.text:
        terminal = output is None and sys.stdout.isatty()
        width = shutil.get_terminal_size().columns if fold or terminal else None
        parts = [as_text(sheet, width, styled=terminal) for sheet in sheets]
    else:
        parts = ['<meta charset="utf-8">'] * (format == Format.html) + list(map(MARKUP[format], sheets))
    save("\n".join(parts).encode(), output)


def save(data: bytes, output: Path | None) -> None:
    if output is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(data)
    except OSError as error:
        raise InputError(f"can't write {output}: {error.strerror}") from error


def plain_sheet(rows: pa.Table) -> Sheet:
    def cell(value: Any) -> Cell:
        if isinstance(value, float):
            return Cell(f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}", number=True)
        return Cell(_text(value), number=isinstance(value, int | Decimal) and not isinstance(value, bool))

    return Sheet(rows.column_names, [[cell(value) for value in row] for row in _tuples(rows)])


def _tuples(rows: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))


def _text(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        return json.dumps(_jsonable(value), ensure_ascii=False)
    return "" if value is None else str(value)


def _jsonable(value: Any) -> Any:
    match value:
        case float():
            return value if math.isfinite(value) else None
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case list() | tuple():
            return [_jsonable(item) for item in value]
        case dict():
            return {key: _jsonable(item) for key, item in value.items()}
        case None | int() | str():
            return value
    return str(value)


def _csv(rows: pa.Table) -> str:
    lines: list[str] = []
    # The writer quotes a carriage return only while its own lines end in one, so those are cut off after.
    writer = csv.writer(SimpleNamespace(write=lines.append))
    writer.writerow(map(escaping.spreadsheet, rows.column_names))
    for row in _tuples(rows):
        writer.writerow(
            value if isinstance(value, float) else escaping.spreadsheet(_text(value)) for value in row
        )
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def _json(rows: pa.Table) -> str:
    names = _distinct(rows.column_names)
    objects = (dict(zip(names, _jsonable(row), strict=True)) for row in _tuples(rows))
    return "[" + ",\n ".join(json.dumps(row, ensure_ascii=False) for row in objects) + "]\n"


def _parquet(rows: pa.Table) -> bytes:
    import pyarrow.parquet as pq

    out = io.BytesIO()
    pq.write_table(rows.rename_columns(_distinct(rows.column_names)), out)
    return out.getvalue()


def _distinct(names: Sequence[str]) -> list[str]:
    """A join can repeat a column's name, and a JSON object would keep only one of them."""
    seen: list[str] = []
    for name in names:
        candidates = (name, *(f"{name}_{count}" for count in range(1, len(names) + 1)))
        seen.append(next(new for new in candidates if new not in seen and (new == name or new not in names)))
    return seen

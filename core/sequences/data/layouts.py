"""How sequences lie in a text file: the header, if any, and each line's name and terms."""

import re
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple

from core.files import Row, find_header, line_error, numbered_lines, parse_table, quoted
from core.sequences.data.arrays import CLASSES
from core.sequences.data.entries import A_NUMBER, is_plainly_named, parse_labels, split_cells, split_name

LIST_COLUMNS = ("terms", "sequence", "data", "values")
NAME_COLUMNS = ("id", "a_number", "name", "sequence", "index", "row")
INDEX_COLUMNS = ("n", "x")
OTHER_COLUMNS = {
    *NAME_COLUMNS,
    *CLASSES,
    "split",
    "formula",
    "description",
    "comment",
    "note",
    "notes",
    "total",
}
MISSING = {"n/a", "na", "nan", "<na>", "null", "none", "nil", "inf", "-inf", "-", "--"}
LONGEST_TITLES = 100_000

NUMBER_LIKE = re.compile(r"[+-]?[0-9.]+(?:[eE][+-]?[0-9]+)?|[?_]")
NUMBERED_COLUMN = re.compile(r"\D*([0-9]{1,7})\D?")
# At the start of a line, it would pass for a comment.
SPREADSHEET_ERROR = re.compile(r"(?m)^(#N/A|#[A-Z/0]+[!?])[,;\t\n]")
# A spreadsheet's last rows: a word, and then nothing but numbers. The second kind also make good names.
_NUMBERS_AFTER = r"""[",;\t ]*+(%s)[":]*+(?:[,;\t ][-+−0-9.,;\t "%%]*+)?$"""
SUMMARY = re.compile("(?im)(?<=\n)" + _NUMBERS_AFTER % "(?:grand |sub)?totals?")
PERHAPS_SUMMARY = re.compile("(?i)" + _NUMBERS_AFTER % "sum|average|mean|count|min|max|median")
# pandas and R leave the cell above their row names empty.
UNNAMED_CORNER = re.compile(r"""(?:"")?(?=[,;\t](?:0[,;\t]1[,;\t]|"?[^\W\d]).*\n[^,;\t])""")


class Line(NamedTuple):
    number: int
    name: str
    text: str
    labels: dict[str, int]


def find_lines(text: str, path: Path) -> list[Line]:
    if error := SPREADSHEET_ERROR.search(text):
        number = text.count("\n", 0, error.start()) + 1
        raise line_error(path, number, f"{quoted(error[1])} is a spreadsheet's error, not a term")
    text = _without_summaries(text, path)
    if corner := UNNAMED_CORNER.match(text):
        text = "id" + text[corner.end() :]
    for column in (*LIST_COLUMNS, *NAME_COLUMNS, *INDEX_COLUMNS):
        header = find_header(text, [column])
        names = [name for name in header[2] if name] if header else []
        if header and _is_header(names, header[0], text) and _needs_columns(names, header[1], text):
            rows = [row for row in parse_table(text, [column], path) if row.cells[names[0]][:1] != "#"]
            return _table_lines(rows, names, path)
    return _plain_lines(text, path)


def _without_summaries(text: str, path: Path) -> str:
    """With the rows that sum up those above them left blank, so that the lines keep their numbers."""
    digit = re.search(r"(?m)^[^#\n]*[0-9]", text)
    start = digit.end() if digit else len(text)
    text = text[:start] + SUMMARY.sub("", text[start:])
    above, _, last = text.rstrip(",;\t \n").rpartition("\n")
    if len(above) >= start and not is_plainly_named(last) and (found := PERHAPS_SUMMARY.match(last)):
        problem = f"{quoted(found[1])} may sum up the rows above: delete the row, or give it another name"
        raise line_error(path, above.count("\n") + 2, problem)
    return text


def _plain_lines(text: str, path: Path) -> list[Line]:
    filled = [(number, line) for number, line in numbered_lines(text) if line.strip(',;\t"[] ')]
    body = list(dropwhile(lambda numbered: _is_heading(numbered[1]), filled))
    if 0 < len(body) < len(filled):
        number, title = filled[-len(body) - 1]
        if number + 1 == body[0][0] and _is_shaped_like(title, body[0][1]):
            raise line_error(
                path, number, f"{quoted(title)} is a row with a bad term, or a title that needs a # before it"
            )
    margin = min((len(line) - len(line.lstrip(",;")) for _, line in body), default=0)
    lines = [Line(number, *split_name(line[margin:]), {}) for number, line in body]
    if 2 * sum(bool(line.name) for line in lines) >= len(lines):
        return lines
    # Where most lines have no name, a word such as NaN is a bad term, unless a colon makes it a name.
    return [
        line if is_plainly_named(whole) else Line(number, "", whole[margin:], {})
        for line, (number, whole) in zip(lines, body, strict=True)
    ]


def _is_header(names: list[str], number: int, text: str) -> bool:
    """No terms stand above it or in it. Numbers may name the columns after an id, counting from 0 or 1."""
    above = takewhile(lambda numbered: numbered[0] < number, numbered_lines(text[:LONGEST_TITLES]))
    numbers = [name for name in names if NUMBER_LIKE.fullmatch(name)]
    plain = not numbers or (_is_count(numbers) and names[0] in NAME_COLUMNS)
    return plain and all(_is_heading(line) for _, line in above)


def _needs_columns(names: list[str], delimiter: str, text: str) -> bool:
    """Whether the header matters. `n,a(n)`, or `id,terms` above bare commas, is no more than a title."""
    if len(names) != 2 or names[0] in INDEX_COLUMNS:
        return len(names) > 2
    bare_commas = delimiter == "," and '"' not in text and bool(re.search(",.*,", text))
    return not bare_commas and not set(LIST_COLUMNS).isdisjoint(names)


def _words(text: str) -> list[str]:
    return re.split(r"[\s,;]+", " ".join(split_cells(text[:1000])).strip())


def _is_shaped_like(line: str, row: str) -> bool:
    """Whether a line has as many cells as a row of terms, and ends in a number as that does."""
    cells = split_cells(line)
    return len(cells) == len(split_cells(row)) and bool(NUMBER_LIKE.fullmatch(cells[-1]))


def _is_heading(line: str) -> bool:
    """A title or a header: it starts with a word, after which numbers are single or not the majority."""
    first = _words(line)[0]
    if A_NUMBER.match(line.lstrip('",;')) or NUMBER_LIKE.fullmatch(first) or first.lower() in MISSING:
        return False
    words = _words(split_name(line)[1])
    numbers = sum(bool(NUMBER_LIKE.fullmatch(word)) for word in words)
    return numbers < 2 or 2 * numbers <= len(words)


def _table_lines(rows: list[Row], names: list[str], path: Path) -> list[Line]:
    """Terms share one cell, or have a column each, or run down the columns beside an index."""
    lists = [
        name for name in LIST_COLUMNS if name in names and any(_is_list(row.cells[name]) for row in rows)
    ]
    columns = lists[:1] or [name for name in names if name not in OTHER_COLUMNS]
    naming = [name for name in NAME_COLUMNS if name in names and name not in lists]
    if not lists and (index := _index_column(rows, names, naming)):
        return [
            Line(row.line, name, f"{row.cells[index]};{row.cells[name]}", {})
            for name in columns
            for row in rows
            if name != index and row.cells[name]
        ]
    columns = _numbered(columns) or columns
    return [
        Line(
            row.line,
            next(filter(None, map(row.cells.get, naming)), ""),
            ";".join(row.cells[column] for column in columns),
            parse_labels(row, path),
        )
        for row in rows
    ]


def _index_column(rows: list[Row], names: list[str], naming: list[str]) -> str | None:
    """The index beside terms that run down the columns. The rows then have no names, or only numbers."""
    if not naming and names[0] in INDEX_COLUMNS:
        return names[0]
    if all(_counts(rows, name) for name in naming):
        return next((name for name in INDEX_COLUMNS if name in names and _counts(rows, name)), None)
    return None


def _counts(rows: list[Row], column: str) -> bool:
    """Whether a column goes 0, 1, 2 or 1, 2, 3, for at least that long."""
    cells = [row.cells[column] for row in rows]
    return len(cells) > 2 and _is_count(cells)


def _is_count(cells: list[str]) -> bool:
    return any(all(cell == str(n) for n, cell in enumerate(cells, first)) for first in (0, 1))


def _numbered(columns: list[str]) -> list[str]:
    """Columns such as `a0`, `a1` and `a10` by their numbers, if most are named so."""
    numbers = {name: int(found[1]) for name in columns if (found := NUMBERED_COLUMN.fullmatch(name))}
    return sorted(numbers, key=numbers.__getitem__) if 2 * len(numbers) > len(columns) else []


def _is_list(cell: str) -> bool:
    words = _words(cell)
    return len(words) > 1 and bool(NUMBER_LIKE.fullmatch(words[0]))

"""Users' text files and delimited tables, read as people save them."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from core.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_LINES = 5_000_000
# Text shrinks 3 to 20 times. A file that unpacks to over 32 MB and over 100 times its size is a bomb.
MAX_GZIP_RATIO = 100
ALWAYS_UNPACKED = 32 * 2**20
GZIP_MAGIC = b"\x1f\x8b"
DELIMITERS = "\t;,|"
ROWS_BEFORE_HEADER = 20


@dataclass(frozen=True)
class Row:
    """One row of a table: its line number, and its trimmed cells by lower-case column name."""

    line: int
    cells: dict[str, str]


def line_error(source: object, line: int, problem: str) -> InputError:
    return InputError(f"{source}, line {line}: {problem}")


def quoted(text: str, width: int = 40) -> str:
    """A user's text for a message: short, and with control characters escaped."""
    return repr(text if len(text) <= width else text[:width] + "...")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """A file's content, unpacked if it is gzipped. More than `limit` bytes are refused."""
    too_large = InputError(f"{path} is larger than the limit of {limit / 2**20:g} MB")
    try:
        if path.stat().st_size > limit:
            raise too_large
        with path.open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise too_large
        return _unpack(content, path, limit) if content.startswith(GZIP_MAGIC) else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _unpack(packed: bytes, path: Path, limit: int) -> bytes:
    source, content = io.BytesIO(packed), io.BytesIO()
    with gzip.open(source) as file:
        while content.write(file.read(2**20)):
            if content.tell() > limit:
                raise InputError(f"{path} unpacks to more than the limit of {limit / 2**20:g} MB")
            if content.tell() > max(ALWAYS_UNPACKED, MAX_GZIP_RATIO * source.tell()):
                raise InputError(f"{path} unpacks to more than {MAX_GZIP_RATIO} times its size, the limit")
    return content.getvalue()


def read_text(path: Path | str, limit: int = MAX_BYTES) -> str:
    """A UTF-8 file, plain or gzipped, without its byte-order mark and with every line end as `\\n`."""
    content = read_bytes(Path(path), limit)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise line_error(path, line, "this is not UTF-8 text; save the file as UTF-8") from error
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has more than the limit of {MAX_LINES:,} lines")
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, whose file takes the place of `path` only if no error is raised."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            yield (partial := Path(folder, path.name))
            partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The trimmed lines that are neither blank nor `#` comments, numbered from 1."""
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield number, line


def split_rows(text: str, delimiter: str, source: object) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not blank."""
    lines = (match[0] for match in re.finditer(r".*\n?", text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise line_error(source, start, f"cannot read this row; check its quotes ({error})") from error


def column_name(cell: str) -> str:
    """`A-Number` and ` a number` are both `a_number`."""
    return re.sub(r"[\s_-]+", "_", cell.strip("# ").casefold())


def find_header(text: str, required: Collection[str]) -> tuple[int, str, list[str]] | None:
    """The line number, delimiter and column names of the first row with all `required` columns."""
    lines = (match[0] for match in re.finditer(r".*\n?", text))
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    headers = [
        (number, delimiter, names)
        for number, line in islice(filled, ROWS_BEFORE_HEADER)
        if len(line) < csv.field_size_limit()
        for delimiter in DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        if set(required) <= set(names := [column_name(cell) for cell in cells])
    ]
    # A title may be one of the column names, but it is narrower than the header.
    return max(headers, key=lambda header: sum(map(bool, header[2])), default=None)


def parse_table(text: str, required: Collection[str], source: object) -> list[Row]:
    """The rows under the header that names all `required` columns. See `read_table`."""
    header = find_header(text, required)
    if header is None:
        raise InputError(f"{source} needs a header row with these columns: {', '.join(required)}")
    first, delimiter, names = header
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise line_error(source, first, f"the column {quoted(min(twice))} is there twice")
    body = "\n" * first + "".join(text.split("\n", first)[first:])
    rows = []
    for line, cells in split_rows(body, delimiter, source):
        if any(cells[len(names) :]):
            problem = f"{len(cells)} cells under {len(names)} columns; quote cells that hold {delimiter!r}"
            raise line_error(source, line, problem)
        cells += [""] * (len(names) - len(cells))
        rows.append(Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if name}))
    return rows


def read_table(path: Path | str, required: Collection[str]) -> list[Row]:
    """A table with tabs, semicolons, commas or bars between its cells, plain or gzipped.

    `required` holds lower-case column names. Lines above the header and blank rows are skipped, and cells
    that a short row lacks are empty.
    """
    return parse_table(read_text(path), required, path)

"""Columns of text as numbers, however their country writes them."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

SAMPLE = 1000
BLANKS = pa.array(
    ["-", "–", "—", "n/a", "na", "null", "none", "#n/a", "#div/0!", "#num!", "#value!", "#ref!"]
)
END = r"(e[+-]?\d+)?%?$"
WRITTEN = {
    ".": rf"^[+-]?(nan|inf|infinity|([1-9]\d{{0,2}}(,\d{{3}})+|\d+)(\.\d*)?|\.\d+){END}",
    ",": rf"^[+-]?(nan|inf|infinity|([1-9]\d{{0,2}}(\.\d{{3}})+|\d+)(,\d*)?|,\d+){END}",
}
"""By decimal mark."""
OTHER = {".": ",", ",": "."}


def _tidy(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
    texts = pc.if_else(pc.is_in(texts, BLANKS), None, texts)
    for pattern, plain in ((r"(\d)[ '’]+(\d\d\d|%)", r"\1\2"),) * 2 + (
        (r"^(?:−(.+)|\((.+)\)|(.+)-)$", r"-\1\2\3"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts


def _sample(texts: pa.Array) -> pa.Array:
    filled = texts.drop_null()
    return _tidy(filled[:: len(filled) // SAMPLE + 1]).drop_null()


def _fitting(sample: pa.Array, mark: str) -> int:
    return pc.sum(pc.match_substring_regex(sample, WRITTEN[mark]), min_count=0).as_py()


def is_numeric(texts: pa.Array) -> bool:
    sample = _sample(texts)
    return 2 * max(_fitting(sample, mark) for mark in WRITTEN) > len(sample)


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The one under which more cells are numbers. `1,234` is one under both."""
    lead = sum(_fitting(sample, ".") - _fitting(sample, ",") for sample in map(_sample, columns))
    return "." if lead > 0 else "," if lead < 0 else None


def parse(texts: pa.Array, mark: str) -> tuple[pa.Array, int | None]:
    """The numbers, null where a cell has none; and the first cell that holds something else."""
    if mark == ".":
        try:
            return texts.cast(pa.float64()), None
        except pa.ArrowInvalid:
            pass  # Tidying takes ten times as long.
    texts = _tidy(texts)
    fits = pc.match_substring_regex(texts, WRITTEN[mark])
    digits = pc.replace_substring(pc.if_else(fits, texts, None), OTHER[mark], "")
    values = pc.utf8_rtrim(pc.replace_substring(digits, ",", "."), "%").cast(pa.float64())
    misfit = pc.index(fits, False).as_py()
    return pc.if_else(
        pc.ends_with(texts, "%"), pc.divide(values, 100), values
    ), None if misfit < 0 else misfit

"""Numbers that stand in one column, all to one precision."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from studies.analysis import wording

OUTLYING = 1e6
"""A value this many times the column's usual one gets an exponent of its own."""


@dataclass(frozen=True)
class Numerals:
    pattern: str
    """As Python formats a number."""
    exponent: int = 0
    """The power of ten that all of the column is given in."""
    largest: float = math.inf

    def __call__(self, value: float | None, spread: float | None = None, signed: bool = False) -> str:
        if value is None:
            return wording.BLANK
        if abs(value) > self.largest:
            return wording.figure(value, spread, signed)
        sign, digits = re.match(r"([+ ]?)(.*)", self.pattern).groups()  # type: ignore[union-attr]
        sign, unit = "+" if signed and (value or spread) else sign.strip(), 10.0**self.exponent
        text = f"{value / unit:{sign}z{digits}}"
        if spread:
            text = f"{text} ± {spread / unit:{digits}}"
        if self.exponent:
            return f"({text})e{self.exponent}" if spread else f"{text}e{self.exponent}"
        return text


def for_column(
    values: Iterable[float | None], spreads: Iterable[float | None] = (), pattern: str | None = None
) -> Numerals:
    """As `pattern` says; or to the second digit of the usual spread; or to four digits at most."""
    sizes, widths = [abs(value) for value in values if value], list(filter(None, spreads))
    if pattern or not (sizes or widths):
        return Numerals(pattern or ".0f")
    usual = max(median(sizes or [0]), median(widths or [0]))
    scale = _power(usual)
    exponent = 0 if -5 < scale < 7 else scale
    if widths:
        # One more digit, where a narrower spread would otherwise read as zero.
        last = _power(median(widths) * 1.005) - 1
        last -= min(widths) < 10.0**last / 2
    else:
        exact = (p for p in range(scale, scale - 3, -1) if all(math.isclose(round(v, -p), v) for v in sizes))
        last = next(exact, scale - 3)
    return Numerals(f".{max(exponent - last, 0)}f", exponent, usual * OUTLYING)


def _power(size: float) -> int:
    return math.floor(math.log10(size))

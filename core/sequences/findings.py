"""What can be said of one sequence without a model: an exact rule, and the OEIS entries that hold its terms.

Imports no PyTorch.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from core.files import read_text
from core.sequences.closed_forms import fill_polynomial, fill_primes
from core.sequences.data.readers import is_parquet, read_sequences
from core.sequences.holonomic import fill_holonomic
from core.sequences.recurrence import Terms, fill_gaps

MAX_MATCHES = 10
KINDS = ("gap", "next", "rule", "match", "class", "complexity")

# A rule's name, its source, and what finds it. The first that fits is shown.
RULES: tuple[tuple[str, str, Callable[[Terms], tuple[object, list[int]] | None]], ...] = (
    ("linear", "recurrence", fill_gaps),
    ("polynomial", "formula", fill_polynomial),
    ("primes", "formula", fill_primes),
    ("holonomic", "recurrence", fill_holonomic),
)
STRIPPED = re.compile(r"(?:#.*\n|\n)*+(?:A[0-9]{6} ,(?:-?[0-9]++,)*+\n*+)++")


class Finding(NamedTuple):
    kind: str
    """One of `KINDS`."""
    name: str
    """A term's position, from 1; or what the value is of."""
    value: str
    source: str
    probability: float | None = None

    @classmethod
    def term(
        cls, given: Terms, place: int, value: object, source: str, chance: float | None = None
    ) -> "Finding":
        return cls("gap" if place < len(given) else "next", str(place + 1), str(value), source, chance)

    @property
    def is_term(self) -> bool:
        return self.kind in ("gap", "next")


def in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda row: (KINDS.index(row.kind), int(row.name) if row.is_term else 0))


def open_places(terms: Terms, count: int) -> list[int]:
    """The gaps, and `count` further places."""
    return [place for place, term in enumerate([*terms, *[None] * count]) if term is None]


def by_rule(terms: Terms, count: int) -> list[Finding]:
    for name, source, fill in RULES:
        if filled := fill([*terms, *[None] * count]):
            rule, values = filled
            found = [Finding.term(terms, place, values[place], source) for place in open_places(terms, count)]
            return [*found, Finding("rule", name, str(rule), source)]
    return []


class Match(NamedTuple):
    name: str
    start: int
    """How many of the entry's terms come before the first one given."""
    terms: list[str]
    """From there on."""


def matches(terms: Terms, path: Path) -> list[Match]:
    """The entries that hold the terms in a row. Those in which they come soonest are first."""
    first = next(place for place, term in enumerate(terms) if term is not None)
    # A pattern that starts with literal text is found many times faster.
    cells = ["-?[0-9]++" if term is None else str(term) for term in terms[first:]]
    pattern = re.compile(f",{','.join(cells)},")
    found = []
    for line in _lines(path):
        if hit := pattern.search(line):
            name, _, listed = line.partition(" ,")
            starts = (m.start() for m in re.finditer(f"(?={pattern.pattern})", line[hit.start() :]))
            places = (line.count(",", 0, hit.start() + start) - first for start in starts)
            if (start := next((place for place in places if place >= 0), None)) is not None:
                found.append(Match(name, start, listed.split(",")[start:-1]))
    return sorted(found, key=lambda match: match.start)


def _lines(path: Path) -> Iterator[str]:
    """As in `stripped`, whose own lines are searched as text: that is quick, and keeps terms of any size."""
    if not is_parquet(path) and STRIPPED.fullmatch(text := read_text(path)):
        return (line for line in text.split("\n") if line.startswith("A"))
    entries = read_sequences(path)
    return (f"{e.name.replace(',', ';')} ,{','.join(map(str, e.unbroken))}," for e in entries)


def by_matches(terms: Terms, count: int, found: list[Match]) -> list[Finding]:
    """The first few entries with the terms that follow in each, and the open terms as the first has them."""
    if not found:
        return []
    best = found[0]
    places = [place for place in open_places(terms, count) if place < len(best.terms)]
    return [
        *(Finding.term(terms, place, best.terms[place], best.name) for place in places),
        *(
            Finding("match", match.name, ", ".join(match.terms[len(terms) : len(terms) + count]), "oeis")
            for match in found[:MAX_MATCHES]
        ),
    ]

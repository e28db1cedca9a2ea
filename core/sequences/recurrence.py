"""The shortest linear recurrence with whole coefficients that gives a sequence exactly.

Berlekamp and Massey's algorithm finds it modulo a large prime, and it is then checked in exact arithmetic.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import mul

from core.sequences.spelling import sum_text

Terms = Sequence[int | None]
"""None is a gap."""

PRIME = 2**61 - 1
SPARE = 2
"""Any 2k terms fit some recurrence of order k, so a fit counts only if this many more terms confirm it."""
MAX_ORDER = 100


@dataclass(frozen=True)
class Recurrence:
    coefficients: tuple[int, ...]
    """The weights of a(n-1), a(n-2) and so on. Zeros at the end exempt more of the first terms."""

    @property
    def order(self) -> int:
        return len(self.coefficients)

    def next_term(self, terms: Sequence[int]) -> int:
        return sum(map(mul, self.coefficients, reversed(terms)))

    def extend(self, terms: Iterable[int], count: int) -> list[int]:
        """The `count` terms that follow `terms`."""
        values = [int(term) for term in terms]
        for _ in range(count):
            values.append(self.next_term(values))
        return values[len(values) - count :]

    def fits(self, terms: Sequence[int]) -> bool:
        order = self.order
        return all(self.next_term(terms[n - order : n]) == terms[n] for n in range(order, len(terms)))

    def __str__(self) -> str:
        """As in `a(n) = 2*a(n-1) - a(n-3)`, with n counted from 0."""
        rule = sum_text((weight, f"a(n-{lag})") for lag, weight in enumerate(self.coefficients, 1))
        late = self.order and not self.coefficients[-1]
        return f"a(n) = {rule}" + (f" for n >= {self.order}" if late else "")


def _berlekamp_massey(terms: list[int], max_order: int) -> Recurrence | None:
    """The shortest recurrence modulo PRIME. `current` is its polynomial, up to a factor, saving inverses."""
    current, previous = [1], [1]
    order, shift, previous_miss = 0, 0, 1
    for n in range(len(terms)):
        shift += 1
        miss = sum(map(mul, current, reversed(terms[n - order : n + 1]))) % PRIME
        if not miss:
            continue
        longer = max(order, n + 1 - order)
        if longer > max_order:
            return None
        padding = [0] * longer
        pairs = zip(current + padding[order:], padding[:shift] + previous + padding, strict=False)
        corrected = [(previous_miss * own - miss * other) % PRIME for own, other in pairs]
        if longer > order:
            previous, previous_miss, order, shift = current, miss, longer, 0
        current = corrected
    scale, half = -pow(current[0], -1, PRIME), PRIME // 2
    return Recurrence(tuple((weight * scale + half) % PRIME - half for weight in current[1:]))


def find_recurrence(terms: Iterable[int], spare: int = SPARE) -> Recurrence | None:
    values = [int(term) for term in terms]
    if len(values) < spare:
        return None
    # A recurrence that fits is settled by twice its order in terms, and `fits` checks the rest.
    found = _berlekamp_massey(values[: 2 * MAX_ORDER], min((len(values) - spare) // 2, MAX_ORDER))
    return found if found and found.fits(values) else None


def fill_gaps(terms: Terms, spare: int = SPARE) -> tuple[Recurrence, list[int]] | None:
    """The recurrence of the longest stretch without a gap, and the whole sequence, if all terms agree."""
    known = [place for place, term in enumerate(terms) if term is not None]
    stretches = groupby(enumerate(known), lambda pair: pair[1] - pair[0])
    places = max(([place for _, place in stretch] for _, stretch in stretches), key=len, default=[])
    values = [terms[place] or 0 for place in places]
    found = find_recurrence(values, spare=0)
    if not places or not found or len(known) < 2 * found.order + spare:
        return None
    values += found.extend(values, len(terms) - 1 - places[-1])
    for _ in range(places[0]):
        if not found.order:
            values.insert(0, 0)
        elif last := found.coefficients[-1]:
            values.insert(0, (values[found.order - 1] - found.next_term(values[: found.order - 1])) // last)
        else:
            return None
    agrees = found.fits(values) and all(values[place] == terms[place] for place in known)
    return (found, values) if agrees else None

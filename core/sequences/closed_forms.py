"""Formulas that need fewer terms to show than a recurrence does, or that have none. n counts from 0."""

from fractions import Fraction
from functools import cache
from math import isqrt

import numpy as np

from core.sequences.recurrence import SPARE, Terms
from core.sequences.spelling import polynomial_text, sum_text

MAX_DEGREE = 12
MAX_SKIPPED_PRIMES = 100
PRIME_LIMIT = 12_000
"""Below it are enough primes for the longest sequence that can be typed."""


def fill_polynomial(terms: Terms) -> tuple[str, list[int]] | None:
    """The polynomial of least degree through the known terms, by Newton's interpolation."""
    known = [(n, term) for n, term in enumerate(terms) if term is not None]
    coefficients, vanishing = [Fraction(0)], [1]
    for n, term in known[: min(max(len(known) - SPARE, 0), MAX_DEGREE + 1)]:
        weight = (term - _value(coefficients, n)) / _value(vanishing, n)
        coefficients = [
            old + weight * c for old, c in zip([*coefficients, Fraction(0)], vanishing, strict=False)
        ]
        vanishing = [lower - n * own for lower, own in zip([0, *vanishing], [*vanishing, 0], strict=True)]
    if any(_value(coefficients, n) != term for n, term in known) or len(known) <= SPARE:
        return None
    values = [_value(coefficients, n) for n in range(len(terms))]
    if any(value.denominator > 1 for value in values):
        return None
    return f"a(n) = {polynomial_text(coefficients)}", list(map(int, values))


def _value(coefficients: list[Fraction] | list[int], n: int) -> Fraction:
    return sum((c * n**degree for degree, c in enumerate(coefficients)), Fraction(0))


def fill_primes(terms: Terms) -> tuple[str, list[int]] | None:
    """Consecutive primes, times a whole number and plus another. `prime(0)` is 2, as in the corpus."""
    known = [(n, term) for n, term in enumerate(terms) if term is not None]
    if len(known) < 2 + SPARE:
        return None
    (i, first), (j, second) = known[:2]
    for skipped in range(MAX_SKIPPED_PRIMES):
        primes = _primes()[skipped : skipped + len(terms)]
        times = (second - first) // (primes[j] - primes[i])
        plus = first - times * primes[i]
        # The gaps between primes are so alike that a few of them turn up by chance further on.
        needed = 2 + SPARE + 2 * ((times, plus) != (1, 0)) + 2 * (skipped > 0 and (times, plus) != (1, 0))
        if times and len(known) >= needed and all(times * primes[n] + plus == term for n, term in known):
            name = f"prime(n + {skipped})" if skipped else "prime(n)"
            return f"a(n) = {sum_text([(times, name), (plus, '')])}", [times * p + plus for p in primes]
    return None


@cache
def _primes() -> list[int]:
    is_prime = np.arange(PRIME_LIMIT) >= 2
    for factor in range(2, isqrt(PRIME_LIMIT) + 1):
        is_prime[factor * factor :: factor] = False
    return np.flatnonzero(is_prime).tolist()

"""Linear recurrences whose coefficients are polynomials in n, as the factorials' a(n) = n*a(n-1).

Each term gives one linear equation in the polynomials' coefficients. The equations are solved modulo a large
prime, and the solution is made rational and checked in exact arithmetic.

Shapes: R equations, U unknowns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import gcd, isqrt, lcm

import numpy as np

from core.sequences.recurrence import SPARE, Terms
from core.sequences.spelling import polynomial_text, sum_text

PRIME = 2**50 - 27
"""Small enough for a float to give the quotient of a product of two residues."""
MAX_ORDER = 8
MAX_DEGREE = 6


@dataclass(frozen=True)
class Holonomic:
    """The sum of `polynomials[lag](n) * a(n - lag)` is 0 from n = `start` on, with n counted from 0."""

    polynomials: tuple[tuple[int, ...], ...]
    """Coefficients by rising degree."""
    start: int

    @property
    def order(self) -> int:
        return len(self.polynomials) - 1

    def term(self, terms: Terms, n: int) -> int | None:
        """a(n) from the terms before it, unless one is missing or they give no whole number."""
        first, *others = (sum(c * n**k for k, c in enumerate(poly)) for poly in self.polynomials)
        before = [term for term in terms[n - self.order : n] if term is not None]
        if not first or len(before) < self.order:
            return None
        value, rest = divmod(-sum(map(int.__mul__, others, reversed(before))), first)
        return None if rest else value

    def fill(self, terms: Terms) -> list[int] | None:
        """The whole sequence, if the rule gives every gap and agrees with every term."""
        values = list(terms)
        for n in range(self.start, len(values)):
            value = self.term(values, n)
            if value is None or values[n] not in (None, value):
                return None
            values[n] = value
        return None if None in values else [value or 0 for value in values]

    def __str__(self) -> str:
        """As in `(n + 1)*a(n) = (4*n - 2)*a(n-1)`."""
        first, *others = self.polynomials
        right = [_times([-c for c in poly], f"a(n-{lag})") for lag, poly in enumerate(others, 1) if any(poly)]
        late = f" for n >= {self.start}" if self.start > self.order else ""
        return f"{sum_text([_times(first, 'a(n)')])} = {sum_text(right)}{late}"


def _times(polynomial: Sequence[int], term: str) -> tuple[int, str]:
    """The product, as a weight and what it multiplies."""
    (*lower, degree) = (k for k, c in enumerate(polynomial) if c)
    if not lower:
        power = polynomial_text([0] * degree + [1])
        return polynomial[degree], f"{power}*{term}" if degree else term
    sign = 1 if polynomial[degree] > 0 else -1
    return sign, f"({polynomial_text([sign * c for c in polynomial])})*{term}"


def fill_holonomic(terms: Terms, spare: int = SPARE) -> tuple[Holonomic, list[int]] | None:
    """The recurrence with the fewest unknowns that `spare` more terms confirm, and the whole sequence."""
    fits = filter(None, (_fit(terms, degree, spare) for degree in range(MAX_DEGREE + 1)))
    for rule in sorted(fits, key=lambda rule: sum(map(len, rule.polynomials))):
        if values := rule.fill(terms):
            return rule, values
    return None


def _places(terms: Terms, order: int) -> list[int]:
    """Where an equation can be written that says something."""
    windows = ((n, terms[n - order : n + 1]) for n in range(order, len(terms)))
    return [n for n, window in windows if None not in window and any(window)]


def _fit(terms: Terms, degree: int, spare: int) -> Holonomic | None:
    """Of the least order. One elimination finds it, since the unknowns are ordered by their lag."""
    size = degree + 1
    for order in range(min(MAX_ORDER, (len(terms) - spare + 1) // size - 1), 0, -1):
        if len(places := _places(terms, order)) >= (order + 1) * size - 1 + spare:
            break
    else:
        return None
    residues = np.array([(term or 0) % PRIME for term in terms])
    powers = np.array([[pow(n, k, PRIME) for k in range(size)] for n in places])
    lagged = residues[np.array(places)[:, None] - np.arange(order + 1)]
    weights = _first_dependency(_product(lagged[:, :, None], powers[:, None]).reshape(len(places), -1))
    if len(weights) <= size or not any(weights[:size]):
        return None
    whole = _whole_numbers(weights, size)
    polynomials = tuple(tuple(whole[lag : lag + size]) for lag in range(0, len(whole), size))
    rule = Holonomic(polynomials, start=len(polynomials) - 1)
    # The first terms may be exceptions. A term that the rule leaves open is no evidence for it.
    places = _places(terms, rule.order)
    start = max((n + 1 for n in places if rule.term(terms, n) != terms[n]), default=rule.order)
    confirmed = sum(n >= start for n in places) >= len(polynomials) * size - 1 + spare
    return Holonomic(polynomials, start) if confirmed else None


def _product(first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    """Modulo PRIME. Both products overflow, and their difference doesn't."""
    quotient = (first * (second / PRIME)).astype(np.int64)
    return (first * second - quotient * PRIME) % PRIME


def _first_dependency(matrix: np.ndarray) -> list[int]:
    """Weights that make the fewest first columns of `matrix` [R, U] add up to 0, or nothing."""
    for column in range(matrix.shape[1]):
        pivots = np.flatnonzero(matrix[column:, column])
        if not len(pivots):
            return [*(-matrix[:column, column] % PRIME).tolist(), 1]
        pivot, rest = column + pivots[0], matrix[:, column:]
        row = _product(rest[pivot], pow(int(rest[pivot, 0]), -1, PRIME))
        rest[pivot] = rest[column]
        rest[:] = (rest - _product(rest[:, :1], row)) % PRIME
        rest[column] = row
    return []


def _whole_numbers(weights: list[int], size: int) -> list[int]:
    """The smallest whole multiple, in which the first polynomial's leading coefficient is positive."""
    fractions = list(map(_fraction, weights))
    common = lcm(*(fraction.denominator for fraction in fractions))
    whole = [int(fraction * common) for fraction in fractions]
    divisor = gcd(*whole) * (1 if next(filter(None, reversed(whole[:size]))) > 0 else -1)
    return [number // divisor for number in whole]


def _fraction(residue: int) -> Fraction:
    """The fraction of small numbers that has this residue, by Euclid's algorithm."""
    (top, bottom), (next_top, next_bottom) = (PRIME, 0), (residue, 1)
    while next_top > isqrt(PRIME // 2):
        times = top // next_top
        top, bottom, next_top, next_bottom = (
            next_top,
            next_bottom,
            top - times * next_top,
            bottom - times * next_bottom,
        )
    return Fraction(next_top, next_bottom)

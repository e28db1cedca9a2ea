"""Exact polynomials in x, as a coefficient for each degree. Work is bounded, whatever the tree."""

from fractions import Fraction
from functools import lru_cache, reduce
from math import gcd
from typing import TypeAlias

from core.integration.expressions.tree import Expr

Rational: TypeAlias = int | Fraction
Polynomial: TypeAlias = dict[int, Rational]
"""No coefficient is zero."""

MAX_PRODUCTS = 10_000
MAX_BITS = 4_000


class NotExpandable(ArithmeticError):
    """The tree is not a polynomial with rational coefficients, or is too large to expand."""


class _Hashed(Fraction):
    """Exponents are hashed all the time, and a Fraction works its hash out anew on each call."""

    __slots__ = ("hashed",)
    hashed: int

    def __hash__(self) -> int:  # type: ignore[override]
        return self.hashed


@lru_cache(1 << 16)
def quotient(top: int, bottom: int) -> Rational:
    """An int where the quotient is whole, since Fractions are many times slower."""
    if top % bottom == 0:
        return top // bottom
    if (common := gcd(top, bottom) * (1 if bottom > 0 else -1)) != 1:
        return quotient(top // common, bottom // common)  # equal values share an object, and compare at once
    value = _Hashed(top, bottom)
    value.hashed = Fraction.__hash__(value)
    return value


def ratio(top: Rational, bottom: Rational = 1) -> Rational:
    return quotient(top.numerator * bottom.denominator, top.denominator * bottom.numerator)


def product(first: Rational, second: Rational) -> Rational:
    if type(first) is int and type(second) is int:
        return first * second
    return quotient(first.numerator * second.numerator, first.denominator * second.denominator)


def total(first: Rational, second: Rational) -> Rational:
    if type(first) is int and type(second) is int:
        return first + second
    top = first.numerator * second.denominator + second.numerator * first.denominator
    return quotient(top, first.denominator * second.denominator)


def size(value: Rational) -> Rational:
    return -value if value < 0 else value


def bits(value: Rational) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def expand(expr: Expr, max_degree: int = 10**9) -> Polynomial:
    """Raises NotExpandable, also as soon as a power would pass `max_degree`."""
    if isinstance(expr, int):
        return {0: expr} if expr else {}
    if expr == "x":
        return {1: 1}
    if isinstance(expr, str) or len(expr) == 2:
        raise NotExpandable
    sign, left, right = expr[0], expand(expr[1], max_degree), expand(expr[2], max_degree)
    if sign in "+-":
        return add(left, right, 1 if sign == "+" else -1)
    if sign == "*":
        return multiply(left, right)
    if right.keys() - {0}:
        raise NotExpandable
    if sign == "/":
        return multiply(left, power(right, -1))
    if max(left, default=0) * right.get(0, 0) > max_degree:
        raise NotExpandable
    return power(left, right.get(0, 0))


def add(first: Polynomial, second: Polynomial, times: Rational = 1) -> Polynomial:
    result = dict(first)
    for degree, coefficient in second.items():
        if summed := total(result.pop(degree, 0), product(times, coefficient)):
            result[degree] = summed
    return result


def multiply(first: Polynomial, second: Polynomial) -> Polynomial:
    if len(first) * len(second) > MAX_PRODUCTS:
        raise NotExpandable
    if second == {1: 1}:
        return {degree + 1: coefficient for degree, coefficient in first.items()}
    result: Polynomial = {}
    for i, a in first.items():
        for j, b in second.items():
            result[i + j] = total(result.get(i + j, 0), product(a, b))
    if sum([c.numerator.bit_length() + c.denominator.bit_length() for c in result.values()]) > 3 * MAX_BITS:
        raise NotExpandable
    return {degree: coefficient for degree, coefficient in result.items() if coefficient}


def power(base: Polynomial, exponent: Rational) -> Polynomial:
    if exponent.denominator != 1 or abs(exponent.numerator) > MAX_BITS or (exponent <= 0 and not base):
        raise NotExpandable
    if exponent < 0:
        if base.keys() != {0}:
            raise NotExpandable
        base = {0: ratio(1, base[0])}
    result: Polynomial = base if exponent else {0: 1}
    for digit in f"{abs(exponent.numerator):b}"[1:]:
        result = multiply(result, result)
        if digit == "1":
            result = multiply(result, base)
    return result


def derivative(polynomial: Polynomial) -> Polynomial:
    return {degree - 1: degree * coefficient for degree, coefficient in polynomial.items() if degree}


def to_tree(polynomial: Polynomial) -> Expr:
    """Terms by falling degree, each with its signed coefficient: `+ * 3 ^ x 2 + * -2 x 7`."""
    terms = [_term(degree, polynomial[degree]) for degree in sorted(polynomial)]
    return reduce(lambda lower, term: ("+", term, lower), terms) if terms else 0


def number_tree(value: Rational) -> Expr:
    return value.numerator if value.denominator == 1 else ("/", value.numerator, value.denominator)


def _term(degree: int, coefficient: Rational) -> Expr:
    if degree == 0:
        return number_tree(coefficient)
    monomial: Expr = "x" if degree == 1 else ("^", "x", degree)
    return monomial if coefficient == 1 else ("*", number_tree(coefficient), monomial)

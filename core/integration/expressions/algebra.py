"""Sums of products with rational coefficients, kept in one canonical shape.

A `Form` is a sorted tuple of terms, a term is a monomial with its coefficient, and a monomial is a sorted
tuple of atoms with their rational exponents. Like terms and like factors are collected. Products of sums
are not expanded: such a sum becomes a `group` atom, once its common factor and its denominators are taken
out. Every rule keeps the value wherever the expression is real.
"""

from collections.abc import Iterable
from functools import lru_cache, reduce
from math import gcd, lcm
from typing import TypeAlias

from core.integration.expressions.polynomial import (
    MAX_BITS,
    NotExpandable,
    Polynomial,
    Rational,
    bits,
    product,
    quotient,
    ratio,
    total,
)

Monomial: TypeAlias = tuple[tuple["Atom", Rational], ...]
Term: TypeAlias = tuple[Monomial, Rational]
Form: TypeAlias = tuple[Term, ...]

MAX_TERMS = 64
MAX_SPELLING = 20_000
CACHE = 1 << 16
WAVES = ("sin", "cos", "sinh", "cosh")

_RANKS = {"root": 0, "pi": 1, "x": 2, "group": 3, "exp": 4} | dict.fromkeys(WAVES, 5)


class Atom(str):
    """x, pi, a `root` of a prime, a `group`, or a function of a form.

    It is the string that spells it, so that monomials hash and sort at the speed of strings.
    """

    name: str
    argument: Form
    varies: bool

    __repr__ = str.__str__


@lru_cache(CACHE)
def atom(name: str, argument: Form = ()) -> Atom:
    if any(bits(n) > MAX_BITS for monomial, weight in argument for _, n in (*monomial, ("", weight))):
        raise NotExpandable
    depends = name == "x" or varies(argument)
    made = Atom(f"{depends:d}{_RANKS.get(name, 6)}{name}{argument[::-1]}")
    if len(made) > MAX_SPELLING:
        raise NotExpandable
    made.name, made.argument, made.varies = name, argument, depends
    return made


def varies(form: Form) -> bool:
    return any(monomial[-1][0].varies for monomial, _ in form if monomial)


def number(value: Rational) -> Form:
    return (((), value),) if value else ()


def lone(base: Atom, exponent: Rational = 1) -> Form:
    return ((((base, exponent),), 1),) if exponent else ONE


def as_number(form: Form) -> Rational | None:
    if not form:
        return 0
    return form[0][1] if len(form) == 1 and not form[0][0] else None


ONE = number(1)
HALF = ratio(1, 2)
X_ATOM = atom("x")
X = lone(X_ATOM)


def add(*forms: Form) -> Form:
    if len(forms) == 1:
        return forms[0]
    terms: dict[Monomial, Rational] = {}
    for form in forms:
        for monomial, coefficient in form:
            terms[monomial] = total(terms[monomial], coefficient) if monomial in terms else coefficient
    return tuple(sorted([term for term in terms.items() if term[1]]))


def scale(form: Form, times: Rational) -> Form:
    if times == 1:
        return form
    return tuple([(monomial, product(coefficient, times)) for monomial, coefficient in form]) if times else ()


def subtract(first: Form, second: Form) -> Form:
    return add(first, scale(second, -1))


def multiply(first: Form, second: Form) -> Form:
    if not first or not second:
        return ()
    if not first[-1][0]:
        return scale(second, first[0][1])
    if not second[-1][0]:
        return scale(first, second[0][1])
    (left, a), (right, b) = factored(first), factored(second)
    return scale(from_factors(left + right), product(a, b))


def divide(first: Form, second: Form) -> Form:
    return multiply(first, power(second, -1))


def distribute(first: Form, second: Form) -> Form:
    """The product, term by term."""
    if len(first) * len(second) > MAX_TERMS:
        raise NotExpandable
    return add(
        *[scale(from_factors(left + right), product(a, b)) for left, a in first for right, b in second]
    )


@lru_cache(CACHE)
def expand(form: Form) -> Form:
    """With the sums that have a positive whole exponent multiplied out."""
    parts = []
    for monomial, coefficient in form:
        sums = [(base, n) for base, n in monomial if base.name == "group" and type(n) is int and n > 0]
        if sum(n for _, n in sums) > MAX_TERMS:
            raise NotExpandable
        part: Form = ((tuple(factor for factor in monomial if factor not in sums), coefficient),)
        for base, n in sums:
            part = reduce(distribute, [expand(base.argument)] * n, part)
        parts.append(part)
    return add(*parts)


@lru_cache(CACHE)
def from_factors(factors: Monomial) -> Form:
    """The product of powers of atoms, which may repeat and come in any order."""
    monomial, coefficient = _collect(factors)
    if len(monomial) == 1 and monomial[0][0].name == "group" and monomial[0][1] == 1:
        return scale(monomial[0][0].argument, coefficient)
    return ((monomial, coefficient),)


def _collect(factors: Iterable[tuple[Atom, Rational]]) -> Term:
    exponents: dict[Atom, Rational] = {}
    for base, exponent in factors:
        exponents[base] = total(exponents[base], exponent) if base in exponents else exponent
    coefficient: Rational = 1
    for base, exponent in exponents.items():
        if base.name == "root" and not 0 < exponent.numerator < exponent.denominator:
            coefficient = product(coefficient, _whole_power(base.argument[0][1], exponent // 1))
            exponents[base] = ratio(exponent % 1)
        elif base.name == "group" and type(exponent) is int and factored(base.argument) != lone(base)[0]:
            # Only a radical keeps a sum as it was written, and this one has become a whole power.
            inner, times = factored(base.argument)
            others = [factor for factor in exponents.items() if factor[0] != base]
            monomial, rest = _collect(others + [(b, product(n, exponent)) for b, n in inner])
            return monomial, product(product(coefficient, rest), _whole_power(times, exponent))
    for base, exponent in exponents.items():
        if base.name == "group" and type(exponent) is not int and base.argument[-1][1] < 0:
            opposite = atom("group", scale(base.argument, -1))  # (x - 1) sqrt(1 - x) is one power
            if type(whole := exponents.get(opposite)) is int:
                exponents[base], exponents[opposite] = total(exponent, whole), 0
                coefficient = -coefficient if whole % 2 else coefficient
    return tuple(sorted([factor for factor in exponents.items() if factor[1]])), coefficient


def _whole_power(base: Rational, exponent: int) -> Rational:
    if (bits(base) - 1) * abs(exponent) > MAX_BITS:
        raise NotExpandable
    return base**exponent if exponent >= 0 else ratio(1, base**-exponent)


def content(form: Form) -> Rational:
    """The positive number that leaves whole coefficients without a common divisor."""
    return quotient(gcd(*[c.numerator for _, c in form]), lcm(*[c.denominator for _, c in form]))


def factored(form: Form) -> Term:
    """A form that isn't zero, as one product."""
    return form[0] if len(form) == 1 else _factored_sum(form)


@lru_cache(CACHE)
def _factored_sum(form: Form) -> Term:
    common = _common_factor(form)
    rest = distribute(form, ((tuple((base, -n) for base, n in common), 1),)) if common else form
    rest = _small_expansion(rest)
    if not rest:
        raise ZeroDivisionError
    if rest != form:
        inner, coefficient = factored(rest)
        monomial, times = _collect(common + inner)
        return monomial, product(coefficient, times)
    coefficient = content(form) if form[-1][1] > 0 else -content(form)
    return ((atom("group", scale(form, ratio(1, coefficient))), 1),), coefficient


def _common_factor(form: Form) -> Monomial:
    terms = [dict(monomial) for monomial, _ in form]
    common = []
    for base in sorted({base for term in terms for base in term if base.varies}):
        least = min(term.get(base, 0) for term in terms)
        if least > 0 or (least < 0 and base.name not in WAVES):  # 1 + tan(x) reads better than a quotient
            common.append((base, least))
    return tuple(common)


def _small_expansion(form: Form) -> Form:
    """Multiplied out where that stays short, so that (x + 1)^2 + 1 and x^2 + 2x + 2 are one group."""
    degrees = [sum(n for base, n in monomial if base.name == "group" and n > 0) for monomial, _ in form]
    return expand(form) if 0 < max(degrees, default=0) <= 3 else form


@lru_cache(CACHE)
def power(form: Form, exponent: Rational) -> Form:
    if not form:
        if exponent <= 0:
            raise ZeroDivisionError
        return ()
    if exponent == 1:
        return form
    if type(exponent) is not int:
        return _radical(form, exponent)
    monomial, coefficient = factored(form)
    factors = tuple([(base, product(n, exponent)) for base, n in monomial])
    return scale(from_factors(factors), _whole_power(coefficient, exponent))


def _radical(form: Form, exponent: Rational) -> Form:
    """Only factors that can't be negative leave the radical, unless a single odd power is all that stays."""
    monomial, coefficient = factored(form)
    outside = [(base, n) for base, n in monomial if is_positive(base) or type(n) is not int]
    inside = tuple(factor for factor in monomial if factor not in outside)
    sign = 1 if coefficient > 0 else -1
    if len(inside) == 1 and inside[0][1] % 2:
        base, n = inside[0]
        outside.append((base if sign > 0 else atom("group", scale(from_factors(((base, 1),)), -1)), n))
    elif inside or sign < 0:
        radicand: Form = ((inside, sign),)
        if all(n == 1 or (base == X_ATOM and n > 0) for base, n in inside):
            radicand = _small_expansion(radicand)
        outside.append((atom("group", radicand), 1))
    outside += _primes(abs(coefficient.numerator), 1) + _primes(coefficient.denominator, -1)
    return from_factors(tuple([(base, product(n, exponent)) for base, n in outside]))


def is_positive(base: Atom) -> bool:
    return base.name in ("root", "pi", "exp", "cosh")


def _primes(whole: int, exponent: int) -> list[tuple[Atom, Rational]]:
    """Small prime factors, and what is left, as atoms that can take a fractional exponent."""
    factors = []
    for prime in range(2, min(whole, 1000)):
        while whole % prime == 0:
            factors.append(prime)
            whole //= prime
    return [(atom("root", number(factor)), exponent) for factor in (*factors, whole) if factor > 1]


def from_polynomial(polynomial: Polynomial) -> Form:
    return tuple([(((X_ATOM, n),) if n else (), ratio(polynomial[n])) for n in sorted(polynomial)])


def as_polynomial(form: Form) -> Polynomial | None:
    """The coefficients, if the form is written as a sum of whole powers of x."""
    polynomial: Polynomial = {}
    for monomial, coefficient in form:
        base, n = monomial[0] if monomial else (X_ATOM, 0)
        if len(monomial) > 1 or base != X_ATOM or type(n) is not int or n < 0:
            return None
        polynomial[n] = coefficient
    return polynomial

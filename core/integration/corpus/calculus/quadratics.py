"""x^m Q^p for a quadratic Q = ax^2 + bx + c and a whole or half-whole p, by reduction formulas."""

from functools import lru_cache

from core.integration.corpus.calculus.base import Integrate, NoRule, split_x
from core.integration.expressions.algebra import (
    CACHE,
    HALF,
    X_ATOM,
    Form,
    Monomial,
    add,
    as_polynomial,
    divide,
    from_polynomial,
    lone,
    multiply,
    number,
    power,
    scale,
)
from core.integration.expressions.functions import call
from core.integration.expressions.polynomial import Polynomial, Rational, ratio, size

Coefficients = tuple[Rational, Rational, Rational]


def quadratic_radical(monomial: Monomial, integrate: Integrate) -> Form | None:
    m, rest = split_x(monomial)
    if len(rest) != 1 or type(m) is not int or rest[0][0].name != "group" or rest[0][1].denominator != 2:
        return None
    quadratic = as_polynomial(rest[0][0].argument)
    if not quadratic or max(quadratic) != 2:
        return None
    return reduced(m, coefficients(quadratic), rest[0][1])


def coefficients(quadratic: Polynomial) -> Coefficients:
    return quadratic[2], quadratic.get(1, 0), quadratic.get(0, 0)


def _form(*falling: Rational) -> Form:
    return from_polynomial({n: c for n, c in enumerate(reversed(falling)) if c})


def _root(value: Rational) -> Form:
    return power(number(ratio(size(value))), HALF)


@lru_cache(CACHE)
def reduced(m: int, q: Coefficients, p: Rational) -> Form:
    a, b, c = q
    if b * b == 4 * a * c or abs(m) + size(p) > 10:
        raise NoRule

    def mix(*parts: tuple[Rational, int, Rational]) -> Form:
        return add(*[scale(reduced(k, q, r), weight) for weight, k, r in parts if weight])

    def boundary(k: int) -> Form:
        """Its derivative is (k c x^(k-1) + (k + p + 1) b x^k + (k + 2p + 2) a x^(k+1)) Q^p."""
        return multiply(lone(X_ATOM, k), power(_form(*q), p + 1))

    if m == 0:
        return _power_alone(q, p)
    if m == 1 and p == -1:
        return add(scale(call("log", _form(*q)), ratio(1, 2 * a)), mix((ratio(-b, 2 * a), 0, p)))
    if m > 1 and p < -1:
        by_parts = mix((1 - m, m - 2, p + 1), (-b * (p + 1), m - 1, p))
        return scale(add(boundary(m - 1), by_parts), ratio(1, 2 * a * (p + 1)))
    if m > 0:
        lower = mix((-(m - 1) * c, m - 2, p), (-(m + p) * b, m - 1, p))
        return scale(add(boundary(m - 1), lower), ratio(1, (m + 2 * p + 1) * a))
    if m < -1 and p > 0 and m + 2 * p + 3:
        by_parts = mix((-2 * a * p, m + 2, p - 1), (-b * p, m + 1, p - 1))
        return scale(add(multiply(lone(X_ATOM, m + 1), power(_form(*q), p)), by_parts), ratio(1, m + 1))
    if p > 0 and (m == -1 or not c):
        return mix((a, m + 2, p - 1), (b, m + 1, p - 1), (c, m, p - 1))
    if not c:
        return scale(add(boundary(m), mix((-(m + 2 * p + 2) * a, m + 1, p))), ratio(1, (m + p + 1) * b))
    if m < -1:
        higher = mix((-(m + p + 2) * b, m + 1, p), (-(m + 2 * p + 3) * a, m + 2, p))
        return scale(add(boundary(m + 1), higher), ratio(1, (m + 1) * c))
    if p < -1:
        return scale(mix((1, -1, p + 1), (-a, 1, p), (-b, 0, p)), ratio(1, c))
    return _over_x_and_root(q)


def _power_alone(q: Coefficients, p: Rational) -> Form:
    a, b, c = q
    slope, gap = _form(2 * a, b), 4 * a * c - b * b
    if p > 0:
        total = add(multiply(slope, power(_form(*q), p)), scale(reduced(0, q, p - 1), p * gap))
        return scale(total, ratio(1, 2 * a * (2 * p + 1)))
    if p < -1:
        higher = scale(reduced(0, q, p + 1), -2 * a * (2 * p + 3)) if 2 * p + 3 else ()
        return scale(add(multiply(slope, power(_form(*q), p + 1)), higher), ratio(-1, (p + 1) * gap))
    angle = divide(slope, _root(gap))
    if p == -1:
        return divide(
            scale(call("atan", angle), 2) if gap > 0 else scale(call("atanh", angle), -2), _root(gap)
        )
    if a < 0:
        return divide(scale(call("asin", angle), -1), _root(a))
    if gap > 0:
        return divide(call("asinh", angle), _root(a))
    return divide(call("log", add(slope, multiply(_root(4 * a), power(_form(*q), HALF)))), _root(a))


def _over_x_and_root(q: Coefficients) -> Form:
    _, b, c = q
    radical = power(_form(*q), HALF)
    if b:
        angle = divide(_form(b, 2 * c), multiply(_root(4 * c), radical))
        return divide(call("atanh" if c > 0 else "atan", scale(angle, -1 if c > 0 else 1)), _root(c))
    angle = divide(radical, _root(c))
    return divide(scale(call("atanh", angle), -1) if c > 0 else call("atan", angle), _root(c))

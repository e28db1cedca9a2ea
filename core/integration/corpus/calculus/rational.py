"""Rational functions, by division and partial fractions."""

from functools import lru_cache, reduce
from itertools import combinations
from math import isqrt

import numpy as np

from core.integration.corpus.calculus.base import DeadEnd, Integrate, NoRule, substitute_back, term
from core.integration.corpus.calculus.quadratics import coefficients, reduced
from core.integration.expressions import polynomial
from core.integration.expressions.algebra import (
    CACHE,
    X_ATOM,
    Form,
    Monomial,
    X,
    add,
    as_polynomial,
    content,
    distribute,
    expand,
    from_polynomial,
    lone,
    power,
    scale,
)
from core.integration.expressions.functions import call
from core.integration.expressions.polynomial import Polynomial, multiply, product, ratio, size, total

PartialFraction = tuple[Polynomial, Form, int]
"""A numerator over a power of a polynomial that isn't split further."""


def rational_function(monomial: Monomial, integrate: Integrate) -> Form | None:
    if not is_rational(monomial):
        return None
    try:
        return _integrate_rational(monomial, integrate.limits.degree)
    except ArithmeticError:
        if len(terms := expand(term(monomial))) == 1:
            raise DeadEnd from None
    return integrate(terms)


@lru_cache(CACHE)
def _integrate_rational(monomial: Monomial, max_degree: int) -> Form:
    whole, fractions = partial_fractions(monomial, max_degree)
    powers = from_polynomial({n + 1: ratio(c, n + 1) for n, c in whole.items()})
    return add(powers, *[_integrate_fraction(*fraction) for fraction in fractions])


def is_rational(monomial: Monomial) -> bool:
    return all(
        type(n) is int and (base == X_ATOM or (base.name == "group" and as_polynomial(expand(base.argument))))
        for base, n in monomial
    )


def partial_fractions(monomial: Monomial, max_degree: int) -> tuple[Polynomial, list[PartialFraction]]:
    top: Polynomial = {0: 1}
    below: dict[Form, int] = {}
    for base, n in monomial:
        form = X if base == X_ATOM else expand(base.argument)
        if n > 0:
            top = multiply(top, polynomial.power(_coefficients(form), n))
        else:
            for factor in factors(form, max_degree):
                below[factor] = below.get(factor, 0) - int(n)
    below = _join_opposites(below)
    powers = [polynomial.power(_coefficients(factor), k) for factor, k in below.items()]
    if sum(map(max, powers)) > max_degree or max(top) > 2 * max_degree:
        raise NoRule
    fractions = []
    for place, (factor, count) in enumerate(below.items()):
        others: Polynomial = reduce(multiply, powers[place + 1 :], {0: 1})
        divisor = _coefficients(factor)
        reciprocal = inverse(others, divisor)
        for k in range(count, 0, -1):
            part = divide(multiply(top, reciprocal), divisor)[1]
            top = divide(polynomial.add(top, multiply(part, others), -1), divisor)[0]
            if part:
                fractions.append((part, factor, k))
    return top, fractions


def _join_opposites(below: dict[Form, int]) -> dict[Form, int]:
    """x^2 - 1 stays whole, since one atanh is shorter than two logarithms."""
    joined = {}
    for factor, count in below.items():
        opposite = (*scale(factor[:1], -1), *factor[1:])
        if _coefficients(factor).keys() == {0, 1} and below.get(opposite) == count:
            factor = distribute(factor, opposite)
        joined[factor] = count
    return joined


def _coefficients(form: Form) -> Polynomial:
    return as_polynomial(form) or {}


def divide(top: Polynomial, bottom: Polynomial) -> tuple[Polynomial, Polynomial]:
    """The quotient and the remainder."""
    quotient: Polynomial = {}
    rest, degree = dict(top), max(bottom)
    for shift in range(max(top, default=0) - degree, -1, -1):
        if lead := rest.get(shift + degree):
            quotient[shift] = times = ratio(lead, bottom[degree])
            for n, c in bottom.items():
                rest[n + shift] = total(rest.get(n + shift, 0), product(times, -c))
    return quotient, {n: c for n, c in rest.items() if c}


def inverse(value: Polynomial, modulus: Polynomial) -> Polynomial:
    """By Euclid's algorithm."""
    before, now = modulus, divide(value, modulus)[1]
    earlier: Polynomial = {}
    weight: Polynomial = {0: 1}
    while max(now, default=0):
        quotient, rest = divide(before, now)
        before, now = now, rest
        earlier, weight = weight, polynomial.add(earlier, multiply(quotient, weight), -1)
    if not now:
        raise NoRule
    return {n: ratio(c, now[0]) for n, c in weight.items()}


@lru_cache(CACHE)
def factors(form: Form, max_degree: int) -> tuple[Form, ...]:
    """Linear and quadratic factors, and what is left. Floats suggest each, and exact division confirms it."""
    whole = _coefficients(form)
    degree = max(whole)
    if degree > max_degree or max(map(size, whole.values())) > 10**6:
        raise NoRule
    if degree == 1:
        return (form,)
    roots = sorted(np.roots([float(whole.get(n, 0)) for n in range(degree, -1, -1)]).tolist(), key=abs)
    guesses = [(-root, 1) for root in roots] + [
        (r * s, -r - s, 1) for r, s in combinations(roots, 2) if degree > 3
    ]
    found = []
    for guess in guesses:
        scaled = [c * float(whole[degree]) for c in guess]
        if all(abs(c - round(c.real)) < 0.01 for c in scaled):
            divisor = from_polynomial({n: round(c.real) for n, c in enumerate(scaled) if round(c.real)})
            divisor = scale(divisor, ratio(1, content(divisor)))
            quotient, rest = divide(whole, _coefficients(divisor))
            if not rest:
                found.append((len(guess), divisor, from_polynomial(quotient)))
    if not found:
        return (form,)
    _, divisor, other = min(found)
    return (divisor, *factors(other, max_degree))


def _integrate_fraction(top: Polynomial, factor: Form, k: int) -> Form:
    bottom = _coefficients(factor)
    if max(bottom) == 1:
        plain = call("log", factor) if k == 1 else scale(power(factor, 1 - k), ratio(1, 1 - k))
        return scale(plain, ratio(top[0], bottom[1]))
    if max(bottom) == 2:
        return add(*[scale(reduced(m, coefficients(bottom), -k), c) for m, c in top.items()])
    if k == 1 and bottom.keys() <= {0, 2, 4} and top.keys() <= {0, 2} and bottom[4] == 1:
        return _over_biquadratic(top, bottom)
    raise NoRule


def _over_biquadratic(top: Polynomial, bottom: Polynomial) -> Form:
    """Over x^4 + p x^2 + s^2, the parts x^2 + s and x^2 - s give way to u = x - s/x and u = x + s/x."""
    root = isqrt(abs(int(bottom[0])))
    if root * root != bottom[0]:
        raise NoRule
    parts = []
    for s in (root, -root):
        if weight := ratio(top.get(2, 0) + ratio(top.get(0, 0), s), 2):
            inner = add(X, scale(lone(X_ATOM, -1), -s))
            parts.append(
                scale(substitute_back(reduced(0, (1, 0, bottom.get(2, 0) + 2 * s), -1), inner), weight)
            )
    return add(*parts)


def split_rational_factor(monomial: Monomial, integrate: Integrate) -> Form | None:
    """A rational function times a radical, one partial fraction at a time."""
    rational = tuple(factor for factor in monomial if is_rational((factor,)))
    rest = term(tuple(factor for factor in monomial if factor not in rational))
    if len(monomial) - len(rational) != 1 or not any(base != X_ATOM and n < 0 for base, n in rational):
        return None
    whole, fractions = partial_fractions(rational, integrate.limits.degree)
    if not whole and len(fractions) == 1 and len(fractions[0][0]) == 1:
        return None
    parts = [distribute(from_polynomial(top), power(factor, -k)) for top, factor, k in fractions]
    return integrate(distribute(add(from_polynomial(whole), *parts), rest))

"""The search: linearity, then each rule in turn on each product, to a fixed depth.

The first rule that succeeds gives the answer, so like integrands get like answers. Some rules hold on part
of the domain only, so the corpus checks each pair.
"""

from functools import lru_cache
from typing import NamedTuple

from core.integration.corpus.calculus import further, quadratics, rational, substitutions, waves
from core.integration.corpus.calculus.base import (
    DeadEnd,
    Integrate,
    Limits,
    NoRule,
    Rule,
    atoms,
    split_x,
    term,
    times_each,
)
from core.integration.expressions.algebra import (
    CACHE,
    WAVES,
    X_ATOM,
    Form,
    Monomial,
    add,
    distribute,
    divide,
    expand,
    factored,
    from_factors,
    lone,
    multiply,
    power,
    scale,
    subtract,
)
from core.integration.expressions.functions import slope
from core.integration.expressions.polynomial import ratio, size
from core.integration.expressions.tree import INVERSE

SHORT = Limits(depth=7, terms=9, factors=4, degree=8)
"""For the corpus, which keeps only answers that a model can write."""
THOROUGH = Limits(depth=7, terms=64, factors=6, degree=24, further=True)


def integrate(form: Form, limits: Limits = SHORT) -> Form:
    """Raises NoRule, or another ArithmeticError, where the rules find nothing."""
    if len(form) > limits.terms:
        raise NoRule
    parts = []
    for monomial, coefficient in form:
        constants = tuple(factor for factor in monomial if not factor[0].varies)
        found = _integrate_product(monomial[len(constants) :], limits)
        if found is None:
            raise NoRule
        parts.append(
            distribute(((constants, coefficient),), found) if constants else scale(found, coefficient)
        )
    return add(*parts)


@lru_cache(2 * CACHE)
def _integrate_product(monomial: Monomial, limits: Limits) -> Form | None:
    if not split_x(monomial)[1]:
        return waves.power_rule(monomial)
    if not limits.depth or len(monomial) > limits.factors:
        return None
    if any(size(n) > 24 for base, n in monomial if base.name != "group"):
        return None
    go_on = _GoOn(limits._replace(depth=limits.depth - 1))
    for rule in RULES + further.RULES * limits.further:
        try:
            found = rule(monomial, go_on)
        except ArithmeticError:
            continue
        except DeadEnd:
            if rule in FALLIBLE or limits.further:
                continue
            return None
        if found is not None:
            return found if len(found) <= limits.terms else None
    return None


class _GoOn(NamedTuple):
    limits: Limits

    def __call__(self, form: Form) -> Form:
        try:
            return integrate(form, self.limits)
        except ArithmeticError:
            raise DeadEnd from None


def multiply_out(monomial: Monomial, integrate: Integrate) -> Form | None:
    expanded = expand(term(monomial))
    return None if expanded == term(monomial) else integrate(expanded)


def sum_of_powers(monomial: Monomial, integrate: Integrate) -> Form | None:
    plain = all(base.name != "group" or (type(n) is int and n > 0) for base, n in monomial)
    return multiply_out(monomial, integrate) if plain else None


def split_radical(monomial: Monomial, integrate: Integrate) -> Form | None:
    """sqrt(u^2 v) is u sqrt(v) times a sign, which is constant in stretches and can stand outside."""
    for base, p in monomial:
        if base.name == "group" and type(p) is not int:
            factors, sign = factored(base.argument)
            whole = tuple((inner, ratio(n * p)) for inner, n in factors if (n * p).denominator == 1)
            if whole:
                rest = scale(
                    from_factors(tuple(factor for factor in factors if (factor[1] * p).denominator > 1)), sign
                )
                steps = divide(lone(base, p), multiply(from_factors(whole), power(rest, p)))
                return times_each(steps, integrate(divide(term(monomial), steps)))
    return None


def rationalise(monomial: Monomial, integrate: Integrate) -> Form | None:
    """Clear a square root from a denominator with its conjugate."""
    for base, n in monomial:
        if base.name == "group" and n in (-1, -2):
            roots = [
                part for part in base.argument if any(b.varies and k.denominator == 2 for b, k in part[0])
            ]
            if roots:
                conjugate = subtract(base.argument, scale((roots[-1],), 2))
                inverse = divide(conjugate, expand(distribute(base.argument, conjugate)))
                rest = from_factors((*monomial, (base, -n)))
                return integrate(expand(multiply(rest, power(inverse, -n))))
    return None


def parts_with_logarithm(monomial: Monomial, integrate: Integrate) -> Form | None:
    """Differentiate the logarithm or inverse function, and integrate the rest."""
    base, n = monomial[-1]
    if (base.name != "log" and base.name not in INVERSE) or type(n) is not int or not 0 < n <= 4:
        return None
    return _by_parts(lone(base, n), integrate(from_factors(monomial[:-1])), integrate)


def parts_with_polynomial(monomial: Monomial, integrate: Integrate) -> Form | None:
    """Differentiate the power of x, and integrate the exponentials, sines and cosines."""
    m, rest = split_x(monomial)
    if (
        type(m) is not int
        or not 0 < m <= 5
        or not any(base.name in ("exp", *WAVES) for base, _ in atoms(term(rest)))
    ):
        return None
    return _by_parts(lone(X_ATOM, m), integrate(term(rest)), integrate)


def _by_parts(u: Form, v: Form, integrate: Integrate) -> Form:
    return subtract(times_each(u, v), integrate(times_each(slope(u), v)))


RULES: tuple[Rule, ...] = (
    waves.wave_powers,
    waves.one_plus_wave,
    waves.exponential,
    substitutions.common_argument,
    quadratics.quadratic_radical,
    substitutions.derivative_divides,
    split_radical,
    substitutions.high_linear_power,
    sum_of_powers,
    substitutions.power_of_x,
    rational.rational_function,
    multiply_out,
    waves.product_to_sum,
    waves.multiple_angles,
    waves.wave_substitution,
    waves.hyperbolic_as_exponentials,
    parts_with_logarithm,
    parts_with_polynomial,
    substitutions.inverse_substitution,
    rationalise,
    rational.split_rational_factor,
    substitutions.binomial_radical,
)
FALLIBLE = {
    sum_of_powers,
    split_radical,
    multiply_out,
    parts_with_logarithm,
    parts_with_polynomial,
    rationalise,
}
"""The rules after whose dead ends the search goes on."""

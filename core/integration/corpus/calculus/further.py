"""Rules that lead to long answers. The corpus does without them, and they come after all of its own."""

from math import isqrt

from core.integration.corpus.calculus import rational
from core.integration.corpus.calculus.base import Integrate, NoRule, Rule, atoms, substitute_back, term
from core.integration.corpus.calculus.quadratics import coefficients
from core.integration.corpus.calculus.substitutions import change
from core.integration.expressions import polynomial
from core.integration.expressions.algebra import (
    HALF,
    ONE,
    X_ATOM,
    Atom,
    Form,
    Monomial,
    X,
    add,
    as_polynomial,
    distribute,
    divide,
    from_polynomial,
    lone,
    multiply,
    number,
    power,
    scale,
    subtract,
)
from core.integration.expressions.functions import call, rewrite, slope
from core.integration.expressions.normal import to_tree
from core.integration.expressions.numeric import constant_value
from core.integration.expressions.polynomial import Polynomial, Rational, ratio, size


def unit_binomial(monomial: Monomial, integrate: Integrate) -> Form | None:
    """u = kx, which makes a + b x^n a multiple of 1 + u^n or 1 - u^n."""
    groups = [base for base, _ in monomial if base != X_ATOM]
    binomial = as_polynomial(groups[0].argument) if len(groups) == 1 and groups[0].name == "group" else None
    if not binomial or len(binomial) != 2 or 0 not in binomial:
        return None
    n = max(binomial)
    k = power(number(size(ratio(binomial[n], binomial[0]))), ratio(1, n))
    return None if k == ONE else change(monomial, multiply(k, X), divide(X, k), integrate)


def irrational_fractions(monomial: Monomial, integrate: Integrate) -> Form | None:
    """Partial fractions over factors that have no rational parts, after Hermite's reduction."""
    if not rational.is_rational(monomial):
        return None
    whole, fractions = rational.partial_fractions(monomial, integrate.limits.degree)
    parts = [integrate(from_polynomial(whole))]
    for factor in dict.fromkeys(factor for _, factor, _ in fractions):
        plain, top = _hermite({k: top for top, own, k in fractions if own == factor}, factor)
        parts += [plain, _over_factor(top, factor, monomial, integrate)]
    return add(*parts)


def _hermite(tops: dict[int, Polynomial], factor: Form) -> tuple[Form, Polynomial]:
    """The integral's rational part, and the numerator that is left over the factor's first power."""
    bottom = as_polynomial(factor) or {}
    derivative = polynomial.derivative(bottom)
    inverse, parts = rational.inverse(derivative, bottom), []
    top: Polynomial = {}
    for k in range(max(tops), 1, -1):
        top = polynomial.add(top, tops.get(k, {}))
        b = rational.divide(polynomial.multiply(top, inverse), bottom)[1]
        a = rational.divide(polynomial.add(top, polynomial.multiply(b, derivative), -1), bottom)[0]
        parts.append(scale(multiply(from_polynomial(b), power(factor, 1 - k)), ratio(1, 1 - k)))
        top = polynomial.add(a, polynomial.derivative(b), ratio(1, k - 1))
    return add(*parts), polynomial.add(top, tops.get(1, {}))


def _over_factor(top: Polynomial, factor: Form, whole: Monomial, integrate: Integrate) -> Form:
    bottom = as_polynomial(factor) or {}
    even: Form = ()
    if bottom.keys() | {2} == {0, 2, 4}:
        even = _over_biquadratic(top.get(2, 0), top.get(0, 0), bottom)
        top = {n: c for n, c in top.items() if n % 2}
    rest = distribute(from_polynomial(top), power(factor, -1))
    if any(monomial == whole for monomial, _ in rest):
        raise NoRule
    return add(even, integrate(rest))


def _over_biquadratic(a: Rational, b: Rational, bottom: Polynomial) -> Form:
    """Of a x^2 + b over a multiple of x^4 + p x^2 + q."""
    p, q = ratio(bottom.get(2, 0), bottom[4]), ratio(bottom[0], bottom[4])
    parts = []
    for sign in (1, -1):
        if q > 0:  # by u = x - s/x, for both square roots s of q
            s = scale(power(number(q), HALF), sign)
            weight = scale(add(number(a), divide(number(b), s)), HALF)
            inner, shift = subtract(X, divide(s, X)), add(number(p), scale(s, 2))
        else:  # over x^2 - r, for both real roots r
            gap = scale(power(number(p * p - 4 * q), HALF), sign)
            inner, shift = X, scale(subtract(number(p), gap), HALF)
            weight = divide(subtract(number(b), scale(shift, a)), gap)
        positive = constant_value(to_tree(shift)) > 0
        root = power(scale(shift, 1 if positive else -1), HALF)
        angle = call("atan" if positive else "atanh", divide(inner, root))
        parts.append(scale(multiply(divide(weight, root), angle), ratio(1 if positive else -1, bottom[4])))
    return add(*parts)


def euler(monomial: Monomial, integrate: Integrate) -> Form | None:
    """Euler's substitutions, for the root of a quadratic whose first or last coefficient is a square."""
    for base, n in atoms(term(monomial)):
        quadratic = as_polynomial(base.argument) if base.name == "group" and n.denominator == 2 else None
        if quadratic and max(quadratic) == 2:
            a, b, c = coefficients(quadratic)
            root = lone(base, HALF)
            if k := _square_root(a):
                inner = add(root, scale(X, k))
                x = divide(subtract(power(X, 2), number(c)), add(scale(X, 2 * k), number(b)))
                cleared = subtract(X, scale(x, k))
            elif k := _square_root(c):
                inner = divide(subtract(root, number(k)), X)
                x = divide(subtract(scale(X, 2 * k), number(b)), subtract(number(a), power(X, 2)))
                cleared = add(multiply(x, X), number(k))
            else:
                continue
            changed = multiply(_with_root(term(monomial), base, cleared, x), slope(x))
            return substitute_back(integrate(changed), inner)
    return None


def _with_root(form: Form, radicand: Atom, root: Form, x: Form) -> Form:
    def image(base: Atom, n: Rational) -> Form | None:
        return power(root, ratio(2 * n)) if base == radicand else power(x, n) if base == X_ATOM else None

    return rewrite(form, image)


def _square_root(value: Rational) -> int:
    root = isqrt(max(int(value), 0))
    return root if root * root == value else 0


RULES: tuple[Rule, ...] = (unit_binomial, irrational_fractions, euler)

"""Changes of variable."""

from collections.abc import Iterator
from contextlib import suppress
from math import gcd, lcm

from core.integration.corpus.calculus.base import Integrate, NoRule, atoms, split_x, substitute_back, term
from core.integration.expressions.algebra import (
    ONE,
    WAVES,
    X_ATOM,
    Atom,
    Form,
    Monomial,
    X,
    as_polynomial,
    atom,
    content,
    divide,
    from_factors,
    lone,
    multiply,
    number,
    power,
    scale,
    subtract,
    varies,
)
from core.integration.expressions.functions import call, compose, rewrite, slope
from core.integration.expressions.polynomial import Rational, ratio, size

_INVERSES = {"log": "exp", "exp": "log"} | {f"a{name}": name for name in (*WAVES, "tan", "tanh")}


def change(monomial: Monomial, inner: Form, x: Form, integrate: Integrate) -> Form:
    """By u = inner, given x in terms of u."""
    return substitute_back(integrate(multiply(compose(term(monomial), x), slope(x))), inner)


def _is_linear(form: Form) -> bool:
    return [monomial for monomial, _ in form if varies(term(monomial))] == [X[0][0]]


def _is_shifted(form: Form) -> bool:
    return len(form) > 1 and _is_linear(form)


def _invert(form: Form, value: Form = X) -> Form:
    """The x at which the form has the value, if x occurs once in it."""
    if form == X:
        return value
    moving = [(monomial, weight) for monomial, weight in form if varies(term(monomial))]
    monomial, weight = moving[0]
    base, n = monomial[-1]
    if len(moving) > 1 or varies(term(monomial[:-1])):
        raise NoRule
    value = divide(subtract(value, subtract(form, tuple(moving))), ((monomial[:-1], weight),))
    value = power(value, ratio(1, n))
    if base.name in ("x", "group"):
        return _invert(base.argument or X, value)
    if base.name not in _INVERSES:
        raise NoRule
    return _invert(base.argument, call(_INVERSES[base.name], value))


def common_argument(monomial: Monomial, integrate: Integrate) -> Form | None:
    """u = ax + b, where x occurs in nothing else, or only in its multiples under sines and cosines."""
    found = [base for base, _ in atoms(term(monomial))]
    holders = [base for base in found if base != X_ATOM and _is_linear(base.argument)]
    if len(holders) != found.count(X_ATOM) or any(base.name == "exp" for base in holders):
        return None
    arguments = {base.argument for base in holders}
    if len(arguments) == 1:
        inner = arguments.pop()
    elif all(base.name in WAVES and len(base.argument) == 1 for base in holders):
        inner = scale(X, content(tuple(argument[0] for argument in arguments)))
    else:
        return None
    return None if inner == X else change(monomial, inner, _invert(inner), integrate)


def high_linear_power(monomial: Monomial, integrate: Integrate) -> Form | None:
    """u = ax + b, for x^m (ax + b)^n where expanding x^m is the shorter way."""
    m, rest = split_x(monomial)
    base, n = rest[0]
    if len(rest) > 1 or base.name != "group" or not _is_linear(base.argument) or type(m) is not int:
        return None
    return change(monomial, base.argument, _invert(base.argument), integrate) if n > m + 2 > 2 else None


def _common_divisor(exponents: list[Rational]) -> Rational:
    return ratio(gcd(*[n.numerator for n in exponents]), lcm(*[n.denominator for n in exponents]))


def power_of_x(monomial: Monomial, integrate: Integrate) -> Form | None:
    """u = x^k, for x^(k - 1) f(x^k) and to clear fractional powers."""
    m, rest = split_x(monomial)
    inside = [n for base, n in atoms(term(rest)) if base == X_ATOM]
    k = _common_divisor([m + 1, *inside]) * (-1 if max(inside) < 0 else 1)
    if k == 1:
        return None
    changed = multiply(_replace(term(rest), X_ATOM, k), lone(X_ATOM, ratio(m + 1, k) - 1))
    return substitute_back(integrate(scale(changed, ratio(1, k))), lone(X_ATOM, k))


def _replace(form: Form, target: Atom, k: Rational, inner: Form | None = None) -> Form:
    """With u for target^k, and for `inner` as a whole argument. Raises NoRule if x is left elsewhere."""

    def image(base: Atom, n: Rational) -> Form | None:
        if base == target:
            return lone(X_ATOM, ratio(n, k))
        if base == X_ATOM:
            raise NoRule
        return power(call(base.name, X), n) if base.argument == inner else None

    return rewrite(form, image)


def derivative_divides(monomial: Monomial, integrate: Integrate) -> Form | None:
    """u = g(x), for f(g(x)) g'(x)."""
    found = list(atoms(term(monomial)))
    for base in dict.fromkeys(base for base, _ in found if base != X_ATOM):
        with suppress(ArithmeticError):
            if base.name == "group" or len(base.argument) > 1 or len(base.argument[0][0]) > 1:
                if not _is_linear(base.argument):
                    with suppress(ArithmeticError):
                        return _divided(monomial, base.argument, atom("group", base.argument), 1, integrate)
                if base.name == "group":
                    continue
            exponents = [n for other, n in found if other == base]
            k = _common_divisor(exponents) * (-1 if max(exponents) < 0 else 1) if base.name == "exp" else 1
            return _divided(monomial, lone(base, k), base, k, integrate)
    return None


def _divided(monomial: Monomial, inner: Form, target: Atom, k: Rational, integrate: Integrate) -> Form:
    changed = _replace(divide(term(monomial), slope(inner)), target, k, inner)
    return substitute_back(integrate(changed), inner)


def inverse_substitution(monomial: Monomial, integrate: Integrate) -> Form | None:
    """u = a radical, a logarithm or a linear form, from which x can be had again."""
    for inner, x in _invertible(monomial):
        with suppress(ArithmeticError):
            return change(monomial, inner, x, integrate)
    return None


def _invertible(monomial: Monomial) -> Iterator[tuple[Form, Form]]:
    found = list(atoms(term(monomial)))
    for base in dict.fromkeys(base for base, _ in found):
        degree = lcm(*[n.denominator for other, n in found if other == base])
        with suppress(ArithmeticError):
            if base.name == "group" and degree > 1:
                if _is_linear(base.argument) and all(other != X_ATOM or n > 0 for other, n in found):
                    yield base.argument, _invert(base.argument)
                yield lone(base, ratio(1, degree)), _solve(base.argument, lone(X_ATOM, degree))
            elif base.name == "log" and not any(other == base for other, _ in monomial):
                yield lone(base), _invert(lone(base))
            elif _is_shifted(base.argument) and (base.name != "group" or dict(monomial).get(base, 0) < 0):
                yield base.argument, _invert(base.argument)


def _solve(form: Form, value: Form) -> Form:
    """As `_invert`, for forms without a high power of x, and also for a quotient of two linear forms."""
    monomial, weight = form[0]
    if len(form) == 1 and sorted(n for _, n in monomial) == [-1, 1]:
        top, bottom = (
            as_polynomial(from_factors(((base, 1),))) for base, _ in sorted(monomial, key=lambda f: -f[1])
        )
        if not top or not bottom or max(*top, *bottom) != 1:
            raise NoRule
        above = subtract(scale(value, bottom.get(0, 0)), number(weight * top.get(0, 0)))
        return divide(above, subtract(number(weight * top[1]), scale(value, bottom[1])))
    if any(base == X_ATOM and size(n) > 1 for base, n in atoms(form)):
        raise NoRule
    return _invert(form, value)


def binomial_radical(monomial: Monomial, integrate: Integrate) -> Form | None:
    """u = x^(n/q) / (a + b x^n)^(1/q), which is Chebyshev's third case."""
    m, rest = split_x(monomial)
    radicals = [(base, p) for base, p in rest if type(p) is not int]
    binomial = as_polynomial(radicals[0][0].argument) if len(radicals) == 1 else None
    if not binomial or len(binomial) != 2 or 0 not in binomial or radicals[0][0].name != "group":
        return None
    (base, p), n = radicals[0], max(binomial)
    others = term(tuple(factor for factor in rest if factor[0] != base))
    lead = ratio(m + 1, n) + p
    if type(ratio(lead)) is not int or any(b == X_ATOM and k % n for b, k in atoms(others)):
        return None
    q = p.denominator
    rest_of_one = subtract(ONE, scale(lone(X_ATOM, q), binomial[n]))
    x_to_n = divide(scale(lone(X_ATOM, q), binomial[0]), rest_of_one)
    changed = multiply(compose(_replace(others, X_ATOM, n), x_to_n), power(x_to_n, ratio(lead)))
    changed = multiply(changed, divide(lone(X_ATOM, ratio(-p * q) - 1), rest_of_one))
    inner = multiply(lone(X_ATOM, ratio(n, q)), lone(base, ratio(-1, q)))
    return substitute_back(integrate(scale(changed, ratio(q, n))), inner)

"""Functions of forms, forms from trees, and substitution and differentiation that keep a form canonical.

Only sin, cos, sinh and cosh are atoms: tan(u) is sin(u)/cos(u), and so on. exp(2x + 1) is exp(x)^2 exp(1),
and u^v is exp(v log(u)). So the laws of powers are all that is needed to collect them.
"""

from collections.abc import Callable
from functools import lru_cache, reduce

from core.integration.expressions.algebra import (
    CACHE,
    HALF,
    ONE,
    X_ATOM,
    Atom,
    Form,
    Monomial,
    X,
    add,
    as_number,
    atom,
    distribute,
    divide,
    from_factors,
    lone,
    multiply,
    number,
    power,
    scale,
    subtract,
)
from core.integration.expressions.derivative import DERIVATIVES
from core.integration.expressions.polynomial import Rational
from core.integration.expressions.tree import Expr

QUOTIENTS = {"tan": (1, -1), "cot": (-1, 1), "sec": (0, -1), "csc": (-1, 0)}
"""The exponents of sine and cosine in each of the others."""

_ODD = {"sin", "sinh", "asin", "asinh", "atan", "atanh", "acot", "acoth", "acsc", "acsch"}
_EVEN = {"cos", "cosh"}
PARTNERS = {"sin": "cos", "cos": "sin", "sinh": "cosh", "cosh": "sinh"}


def call(name: str, argument: Form) -> Form:
    if name in _SPECIAL:
        return _SPECIAL[name](argument)
    if name[:3] in QUOTIENTS:
        m, n = QUOTIENTS[name[:3]]
        sine, cosine = call(f"sin{name[3:]}", argument), call(f"cos{name[3:]}", argument)
        return multiply(power(sine, m) if m else ONE, power(cosine, n) if n else ONE)
    if not argument and name in ("sin", "sinh", "asin", "asinh", "atan", "atanh", *_EVEN):
        return ONE if name in _EVEN else ()
    if argument and argument[-1][1] < 0 and (name in _ODD or name in _EVEN):
        return scale(lone(atom(name, scale(argument, -1))), -1 if name in _ODD else 1)
    inner = only_atom(argument)
    if inner and inner.name == f"a{name}":
        return inner.argument
    return lone(atom(name, argument))


def only_atom(form: Form) -> Atom | None:
    """The atom, if the form is nothing else."""
    return form[0][0][0][0] if form and form[0][0] and form == lone(form[0][0][0][0]) else None


def _exp(argument: Form) -> Form:
    result = ONE
    for monomial, coefficient in argument:
        inner = only_atom(((monomial, 1),))
        base = inner.argument if inner and inner.name == "log" else lone(atom("exp", ((monomial, 1),)))
        result = multiply(result, power(base, coefficient))
    return result


def _log(argument: Form) -> Form:
    if not argument:
        raise ZeroDivisionError
    monomial, coefficient = argument[0]
    if len(argument) == 1 and coefficient == 1:
        if all(base.name == "exp" for base, _ in monomial):
            return add(*[scale(base.argument, n) for base, n in monomial])
        base, n = monomial[0]
        if len(monomial) == 1 and n != 1 and n % 2:
            return scale(_log(from_factors(((base, 1),))), n)
    if len(argument) == 1 and not monomial and coefficient.numerator == 1:
        return scale(_log(number(coefficient.denominator)), -1)
    return lone(atom("log", argument))


_SPECIAL: dict[str, Callable[[Form], Form]] = {
    "exp": _exp,
    "log": _log,
    "sqrt": lambda argument: power(argument, HALF),
    "group": lambda argument: argument,
}


def _raise(base: Form, exponent: Form) -> Form:
    constant = as_number(exponent)
    return _exp(distribute(exponent, _log(base))) if constant is None else power(base, constant)


_BINARY: dict[str, Callable[[Form, Form], Form]] = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "/": divide,
    "^": _raise,
}
_CONSTANTS = {"pi": lone(atom("pi")), "e": _exp(ONE)}


@lru_cache(CACHE)
def from_tree(expr: Expr, x: Form = X) -> Form:
    """Raises an ArithmeticError if the tree is undefined or too large."""
    if isinstance(expr, int):
        return number(expr)
    if isinstance(expr, str):
        return _CONSTANTS.get(expr, x)
    if len(expr) == 2:
        return call(expr[0], from_tree(expr[1], x))
    return _BINARY[expr[0]](from_tree(expr[1], x), from_tree(expr[2], x))


def rewrite(form: Form, image: Callable[[Atom, Rational], Form | None]) -> Form:
    """The form with each power of an atom that holds x replaced by its image.

    An atom without an image stays, with its argument rewritten.
    """

    def replaced(base: Atom, n: Rational) -> Form:
        if (found := image(base, n)) is not None:
            return found
        return lone(base, n) if base == X_ATOM else power(call(base.name, rewrite(base.argument, image)), n)

    terms = []
    for monomial, coefficient in form:
        factors = [replaced(base, n) if base.varies else lone(base, n) for base, n in monomial]
        terms.append(scale(reduce(multiply, factors), coefficient) if factors else number(coefficient))
    return add(*terms)


def compose(form: Form, inner: Form) -> Form:
    """The form with `inner` in the place of x."""
    return rewrite(form, lambda base, n: _composed(base, n, inner))


@lru_cache(CACHE)
def _composed(base: Atom, exponent: Rational, inner: Form) -> Form:
    return power(inner if base == X_ATOM else call(base.name, compose(base.argument, inner)), exponent)


def slope(form: Form) -> Form:
    """The derivative, as a sum with a term for each factor that holds x."""
    return add(*[scale(_monomial_slope(monomial), coefficient) for monomial, coefficient in form])


@lru_cache(CACHE)
def _monomial_slope(monomial: Monomial) -> Form:
    terms = []
    for base, n in monomial:
        if not base.varies:
            continue
        partner = atom(PARTNERS[base.name], base.argument) if base.name in PARTNERS else base
        if (partner, -n) not in monomial:
            terms.append(scale(multiply(from_factors((*monomial, (base, -1))), _atom_slope(base)), n))
        elif base.name.startswith("sin"):  # a power of tan, whose slope holds sec^2 and not 1 + tan^2
            terms.append(
                scale(multiply(from_factors((*monomial, (base, -1), (partner, -1))), slope(base.argument)), n)
            )
    return add(*terms)


@lru_cache(CACHE)
def _atom_slope(base: Atom) -> Form:
    if base == X_ATOM:
        return ONE
    outer = ONE if base.name == "group" else from_tree(DERIVATIVES[base.name], base.argument)
    return multiply(outer, slope(base.argument))

"""The one way in which a model sees an integrand, however it was written."""

from functools import lru_cache, reduce
from math import lcm, prod

from core.errors import InputError
from core.integration.corpus.settings import Kind
from core.integration.expressions import polynomial
from core.integration.expressions.algebra import CACHE, HALF, WAVES, Atom, Form, Monomial, add, scale
from core.integration.expressions.functions import from_tree
from core.integration.expressions.polynomial import Rational, number_tree, size
from core.integration.expressions.tree import MAX_DIGITS, Expr, from_prefix, to_prefix
from core.integration.verification import is_real_somewhere

Power = tuple[Expr, Rational]


class NotPolynomialError(InputError):
    """The expression has no `polynomial` normal form, and may have an `elementary` one."""


def normal_form(expr: Expr, kind: Kind) -> Expr:
    """`polynomial` expands by falling degree, and `elementary` collects like terms and factors."""
    try:
        normal = _expanded(expr) if kind == "polynomial" else _collected(expr)
    except ZeroDivisionError:
        raise InputError("the expression is undefined: it divides by zero or takes log(0)") from None
    except (ArithmeticError, RecursionError):
        raise InputError("the expression is too large to simplify") from None
    tokens = to_prefix(normal)
    if any(isinstance(token, int) and abs(token) >= 10 ** (MAX_DIGITS - 1) for token in tokens):
        raise InputError(f"the expression is too large: it gives a number of {MAX_DIGITS} digits or more")
    return from_prefix(tokens)  # which refuses a tree that has grown too deep


def _expanded(expr: Expr) -> Expr:
    try:
        return polynomial.to_tree(polynomial.expand(expr))
    except polynomial.NotExpandable:
        simpler = to_tree(from_tree(expr))
    try:
        return polynomial.to_tree(polynomial.expand(simpler))
    except polynomial.NotExpandable:
        raise NotPolynomialError("this model takes only polynomials in x, of modest degree") from None


def _collected(expr: Expr) -> Expr:
    form = from_tree(expr)
    # The rules keep values where the expression is real, and promise nothing elsewhere.
    return to_tree(form) if is_real_somewhere(expr) else expr


def to_tree(form: Form) -> Expr:
    """A sum nests to the right, so that a decoder needn't know the count of terms in advance."""
    terms = [_term(*term) for term in sorted(form, key=lambda term: term[0][::-1])]
    return reduce(lambda lower, term: ("+", term, lower), terms) if terms else 0


def _inner(form: Form) -> Expr:
    if len(form) == 2 and form[1][1] < 0 < form[0][1]:
        return ("-", to_tree(form[:1]), to_tree(scale(form[1:], -1)))
    return to_tree(form)


def _term(monomial: Monomial, coefficient: Rational) -> Expr:
    above, below = _quotient(monomial)
    top = _product(coefficient.numerator, above)
    bottom = _product(coefficient.denominator, below)
    return top if bottom == 1 else ("/", top, bottom)


def _product(whole: int, factors: Expr) -> Expr:
    if factors == 1:
        return whole
    return factors if whole == 1 else ("*", whole, factors)


@lru_cache(CACHE)
def _quotient(monomial: Monomial) -> tuple[Expr, Expr]:
    powers = _roots(monomial)
    powers += [(_plain(base), n) for base, n in monomial if base.name in ("pi", "x", "group")]
    powers += _exponentials(monomial) + _waves(monomial)
    powers += [(_plain(base), n) for base, n in monomial if base.name == "log" or base.name[0] == "a"]
    above = [_power(base, n) for base, n in powers if n > 0]
    below = [_power(base, -n) for base, n in powers if n < 0]
    return _chain(above), _chain(below)


def _chain(factors: list[Expr]) -> Expr:
    return reduce(lambda rest, factor: ("*", factor, rest), reversed(factors)) if factors else 1


def _power(base: Expr, exponent: Rational) -> Expr:
    if exponent == 1:
        return base
    return ("sqrt", base) if exponent == HALF else ("^", base, number_tree(exponent))


def _plain(base: Atom) -> Expr:
    if base.name in ("pi", "x"):
        return base.name
    return _inner(base.argument) if base.name == "group" else (base.name, _inner(base.argument))


def _roots(monomial: Monomial) -> list[Power]:
    """sqrt(6) for sqrt(2) sqrt(3)."""
    roots = [(base.argument[0][1].numerator, n) for base, n in monomial if base.name == "root"]
    degree = lcm(*(n.denominator for _, n in roots))
    if not roots or degree > 6:
        return list(roots)
    return [(prod(prime ** int(n * degree) for prime, n in roots), polynomial.ratio(1, degree))]


def _exponentials(monomial: Monomial) -> list[Power]:
    """One exp, and u^v for each exp(v log(u))."""
    exponents: dict[Form | None, Form] = {}
    for base, n in monomial:
        if base.name == "exp":
            factors = base.argument[0][0]
            logs = [factor for factor in factors if factor[0].name == "log" and factor[1] == 1][:1]
            key = logs[0][0].argument if logs else None
            rest = tuple(factor for factor in factors if factor not in logs)
            exponents[key] = add(exponents.get(key, ()), ((rest, n),))
    trees = {key: _inner(exponent) for key, exponent in exponents.items()}
    return [
        (("^", _inner(key), tree) if key else "e" if tree == 1 else ("exp", tree), 1)
        for key, tree in trees.items()
    ]


def _waves(monomial: Monomial) -> list[Power]:
    """Sines and cosines of one argument, with tan, cot, sec and csc in the place of a division."""
    pairs: dict[tuple[str, Form], list[Rational]] = {}
    for base, n in monomial:
        if base.name in WAVES:
            pairs.setdefault((base.name[3:], base.argument), [0, 0])[base.name.startswith("cos")] = n
    powers: list[Power] = []
    for (suffix, argument), (m, n) in pairs.items():
        whole = type(m) is int and type(n) is int
        tangents = min(m, -n) if whole and m > 0 > n else max(m, -n) if whole and n > 0 > m else 0
        for names, exponent in (("sin csc", m - tangents), ("cos sec", n + tangents), ("tan cot", tangents)):
            if exponent:
                powers.append(((names.split()[exponent < 0] + suffix, _inner(argument)), size(exponent)))
    return powers

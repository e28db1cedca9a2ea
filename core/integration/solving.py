"""An antiderivative from guesses that have the right terms and the wrong coefficients.

The guesses' terms are a basis. Least squares at sample points finds a few of them whose derivatives add up to
the integrand. Their coefficients are made exact, and the sum counts only if it verifies.

Shapes: P sample values, K terms.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache

import numpy as np

from core.integration.expressions.algebra import (
    CACHE,
    HALF,
    Form,
    Monomial,
    add,
    distribute,
    expand,
    number,
    power,
    scale,
    varies,
)
from core.integration.expressions.derivative import differentiate
from core.integration.expressions.functions import from_tree
from core.integration.expressions.normal import to_tree
from core.integration.expressions.numeric import Program
from core.integration.expressions.polynomial import ratio
from core.integration.expressions.terms import bare_terms
from core.integration.expressions.tree import Expr
from core.integration.verification import checked_points, verify

POINTS = 48
MAX_TERMS = 32
TOLERANCE = 1e-9
DENOMINATORS = (10**2, 10**4, 10**6)
ATTEMPTS = 3

_OFF_THE_LINE = 1 + 0.5j * np.random.default_rng(0).uniform(-1, 1, POINTS)
"""On the real line, a dozen smooth functions fit almost anything. Around it they are easier to tell apart."""


def solve(integrand: Expr, guesses: Iterable[Expr]) -> Expr | None:
    """A verified antiderivative made of the terms of `guesses`, which come likeliest first."""
    parts = (monomial for guess in guesses for term in bare_terms(guess) for monomial in _monomials(term))
    basis = list(dict.fromkeys(parts))
    if not basis:
        return None
    wanted, slopes = _samples(integrand, basis)
    for _ in range(ATTEMPTS):
        if not (fitted := _sparse_fit(slopes, wanted)):
            return None
        with suppress(ArithmeticError):
            exact = {column: _exact(weight) for column, weight in fitted.items()}
            answer = to_tree(add(*[distribute(c, ((basis[column], 1),)) for column, c in exact.items()]))
            if verify(integrand, answer):
                return answer
            # 2^x fits as well as 2^x/log(2), but with a coefficient that no small fraction gives.
            slopes[:, max(exact, key=lambda column: (exact[column][0][1].denominator, column))] = 0
    return None


@lru_cache(CACHE)
def _monomials(term: Expr) -> tuple[Monomial, ...]:
    """The term multiplied out, which frees the numbers of (2x + 3) exp(x). A sum's power stays too."""
    found: Form = ()
    with suppress(ArithmeticError):
        found = from_tree(term)
        powers = tuple(part for part in found if any(b.name == "group" and n > 1 for b, n in part[0]))
        found = powers + expand(found)
    return tuple(monomial for monomial, _ in found if varies(((monomial, 1),)))


@lru_cache(CACHE)
def _slope(monomial: Monomial) -> Expr:
    return differentiate(to_tree(((monomial, 1),)))


def _samples(integrand: Expr, basis: Sequence[Monomial]) -> tuple[np.ndarray, np.ndarray]:
    """[P] and [P, K]: the integrand and the terms' derivatives. A term that is undefined somewhere is 0."""
    x = np.resize(checked_points(integrand)[:POINTS], POINTS) * _OFF_THE_LINE
    program = Program()
    places = [program.add(expr) for expr in (integrand, *map(_slope, basis))]
    steps = program.floats(x)
    values = np.stack([steps[place] + 0 * x for place in places], 1)
    values = values[abs(values[:, 0]) < 1e100]
    with np.errstate(all="ignore"):
        # Every point counts alike, but for those near a root, where the terms cancel and rounding shows.
        sizes = abs(values[:, :1])
        values /= sizes + (np.median(sizes) if len(sizes) else 0)
        values[:, ~(abs(values) < 1e100).all(0)] = 0
    values = np.concatenate([values.real, values.imag])
    return values[:, 0], values[:, 1:]


def _sparse_fit(columns: np.ndarray, wanted: np.ndarray) -> dict[int, float]:
    """The weights of a few columns that add up to `wanted`, or nothing.

    Orthogonal least squares: the next column is the one that leaves the least residual.
    """
    if not (size := np.linalg.norm(wanted)):
        return {}
    norms = np.linalg.norm(columns, axis=0).clip(1e-150)
    units, target = columns / norms, wanted / size
    preference = 1 - 1e-6 * np.linspace(0, 1, len(norms))  # Of equal columns, the likeliest.
    unexplained, residual = units.copy(), target.copy()
    chosen: list[int] = []
    while np.linalg.norm(residual) > TOLERANCE:
        lengths = np.linalg.norm(unexplained, axis=0)
        gains = abs(residual @ unexplained) / lengths.clip(TOLERANCE) * (lengths > TOLERANCE) * preference
        if len(chosen) == MAX_TERMS or not gains.any():
            return {}
        chosen.append(int(gains.argmax()))
        direction = unexplained[:, chosen[-1]] / lengths[chosen[-1]]
        residual -= direction * (direction @ residual)
        unexplained -= np.outer(direction, direction @ unexplained)

    def fit(kept: list[int]) -> tuple[np.ndarray, float]:
        weights = np.linalg.lstsq(units[:, kept], target, rcond=None)[0]
        return weights, float(np.linalg.norm(units[:, kept] @ weights - target))

    # An early choice may have only stood in for later ones.
    for place in sorted(chosen, key=dict(zip(chosen, abs(fit(chosen)[0]), strict=True)).__getitem__):
        others = [column for column in chosen if column != place]
        if not others or fit(others)[1] > TOLERANCE:
            break
        chosen = others
    return dict(zip(chosen, (fit(chosen)[0] * size / norms[chosen]).tolist(), strict=True))


def _exact(weight: float) -> Form:
    """The simplest fraction, or root of one, that is this close. Failing that, the closest fraction."""
    for largest in DENOMINATORS:
        for exponent, value in ((1, abs(weight)), (HALF, weight**2)):
            near = Fraction(value).limit_denominator(largest)
            if abs(near - value) < TOLERANCE * min(value, 1e3):
                return scale(power(number(ratio(near)), exponent), 1 if weight > 0 else -1)
    return number(ratio(Fraction(weight).limit_denominator(largest) or Fraction(weight)))

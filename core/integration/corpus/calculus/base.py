"""What the rules share."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Protocol, TypeAlias

from core.integration.expressions.algebra import CACHE, X_ATOM, Form, Monomial, add, distribute, multiply
from core.integration.expressions.functions import compose
from core.integration.expressions.polynomial import Rational


class Limits(NamedTuple):
    depth: int
    terms: int
    factors: int
    degree: int
    """Of a rational function's denominator."""
    further: bool = False
    """Whether to go on after every dead end, and to the rules of `further`."""


class Integrate(Protocol):
    @property
    def limits(self) -> Limits: ...

    def __call__(self, form: Form) -> Form: ...


Rule: TypeAlias = Callable[[Monomial, Integrate], Form | None]
"""Given a product in which every factor holds x, and a way to integrate what is left to do.

It returns None, or raises an ArithmeticError, where it doesn't apply.
"""


class NoRule(ArithmeticError):
    """No rule leads to an antiderivative."""


class DeadEnd(Exception):
    """A rule applied, but what it left can't be integrated. Other rules then seldom do better."""


def term(monomial: Monomial) -> Form:
    return ((monomial, 1),)


def split_x(monomial: Monomial) -> tuple[Rational, Monomial]:
    """The exponent of x, and the other factors."""
    return (monomial[0][1], monomial[1:]) if monomial and monomial[0][0] == X_ATOM else (0, monomial)


@lru_cache(CACHE)
def atoms(form: Form) -> Monomial:
    """Every power of an atom that holds x, at any depth, outer ones first."""
    powers = [factor for monomial, _ in form for factor in monomial if factor[0].varies]
    return tuple([inner for factor in powers for inner in (factor, *atoms(factor[0].argument))])


def times_each(factor: Form, form: Form) -> Form:
    """The factor as a whole, times each term of the form."""
    return add(*[multiply(factor, (part,)) for part in form])


def substitute_back(antiderivative: Form, inner: Form) -> Form:
    """Each term at `inner`, with its constant factors spread over a sum that it becomes."""
    parts = []
    for monomial, coefficient in antiderivative:
        constants = tuple(factor for factor in monomial if not factor[0].varies)
        parts.append(
            distribute(((constants, coefficient),), compose(term(monomial[len(constants) :]), inner))
        )
    return add(*parts)

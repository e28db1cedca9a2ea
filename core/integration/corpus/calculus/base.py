"""What the rules share."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from core.integration.expressions.algebra import X_ATOM, Atom, Form, Monomial, add, distribute, multiply
from core.integration.expressions.functions import compose
from core.integration.expressions.polynomial import Rational

Integrate: TypeAlias = Callable[[Form], Form]
Rule: TypeAlias = Callable[[Monomial, Integrate], Form | None]
"""Given a product in which every factor holds x, and a way to integrate what is left to do.

It returns None, or raises an ArithmeticError, where it doesn't apply.
"""


class NoRule(ArithmeticError):
    """No rule leads to an antiderivative."""


def term(monomial: Monomial) -> Form:
    return ((monomial, 1),)


def split_x(monomial: Monomial) -> tuple[Rational, Monomial]:
    """The exponent of x, and the other factors."""
    return (monomial[0][1], monomial[1:]) if monomial and monomial[0][0] == X_ATOM else (0, monomial)


def atoms(form: Form) -> Iterator[tuple[Atom, Rational]]:
    """Every power of an atom that holds x, at any depth, outer ones first."""
    for monomial, _ in form:
        for base, exponent in monomial:
            if base.varies:
                yield base, exponent
                yield from atoms(base.argument)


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

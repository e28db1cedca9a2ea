"""Typed integrands, put to one method after another until one gives an answer that verifies.

Imports no PyTorch: the network is a method that the caller brings.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from core.errors import InputError
from core.files import quoted
from core.integration.expressions.normal import normal_form
from core.integration.expressions.parser import parse
from core.integration.expressions.tree import Expr


class Found(NamedTuple):
    antiderivative: Expr | None
    method: str


Method = Callable[[Sequence[Expr]], Sequence[Found]]
"""Gives an antiderivative only if it verifies against the integrand as it was given."""


def read_integrand(text: str) -> Expr:
    try:
        integrand = parse(text)
        normal_form(integrand, "elementary")  # which refuses what is undefined or too large
    except InputError as error:
        raise InputError(f"can't integrate {quoted(text)}: {error}") from None
    return integrand


def integrate(integrands: Sequence[Expr], methods: Sequence[Method]) -> list[Found | None]:
    found: dict[int, Found] = {}
    for method in methods:
        if left := [place for place in range(len(integrands)) if place not in found]:
            tried = zip(left, method([integrands[place] for place in left]), strict=True)
            found |= {place: answer for place, answer in tried if answer.antiderivative is not None}
    return [found.get(place) for place in range(len(integrands))]


def rules(integrands: Sequence[Expr]) -> list[Found]:
    from core.integration.corpus.rules_baseline import by_rules

    return [Found(by_rules(integrand), "rules") for integrand in integrands]


def sympy(integrands: Sequence[Expr], seconds: float) -> list[Found]:
    from core.integration.corpus.sympy_baseline import attempt_all

    return [Found(outcome.answer, "sympy") for outcome in attempt_all(integrands, seconds)]

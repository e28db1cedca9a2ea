"""The `elementary` corpus: exercises answered by rules, substitutions, and pairs made by differentiating."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from random import Random

from core.integration.corpus import grammar, samples
from core.integration.corpus.calculus.base import substitute_back, term
from core.integration.corpus.calculus.integrator import integrate
from core.integration.corpus.draws import Draw, one_of
from core.integration.corpus.splits import Row
from core.integration.expressions.algebra import (
    CACHE,
    Atom,
    Form,
    add,
    content,
    distribute,
    factored,
    from_factors,
    lone,
    multiply,
    power,
    scale,
    varies,
)
from core.integration.expressions.functions import call, compose, from_tree, slope
from core.integration.expressions.normal import to_tree
from core.integration.expressions.polynomial import ratio
from core.integration.expressions.tree import Token, to_prefix, write_tokens

MAX_INTEGRAND = 40
MAX_ANSWER = 64
MAX_NUMBER = 400
DRAWS_PER_CHUNK = 2000

Family = Callable[[Random], tuple[Form, Form]]
"""Draws an integrand and its antiderivative, or raises an ArithmeticError."""

_MULTIPLE = one_of((12, 1), grammar.WEIGHT)


def _exercise(integrands: Draw, random: Random) -> tuple[Form, Form]:
    integrand = multiply(from_tree(_MULTIPLE.sample(random)), from_tree(integrands.sample(random)))
    return integrand, integrate(integrand)


def _substitution(random: Random) -> tuple[Form, Form]:
    outer, inner = from_tree(grammar.OUTER.sample(random)), from_tree(grammar.INNER.sample(random))
    answer = substitute_back(integrate(outer), inner)
    return _without_factor(multiply(compose(outer, inner), slope(inner)), answer)


def _differentiated(answers: Draw, random: Random) -> tuple[Form, Form]:
    answer = from_tree(answers.sample(random))
    integrand = slope(answer)
    if len(integrand) > 1:
        monomial, coefficient = factored(integrand)
        together = scale(from_factors(monomial), coefficient)
        integrand = min(together, integrand, key=lambda form: len(to_prefix(to_tree(form))))
    return _without_factor(integrand, answer) if random.random() < 0.7 else (integrand, answer)


def _without_factor(integrand: Form, answer: Form) -> tuple[Form, Form]:
    """Exercises seldom keep the constant factor that the chain rule leaves."""
    if not integrand:
        raise ZeroDivisionError
    factor = ratio(1 if integrand[-1][1] > 0 else -1, content(integrand))
    return scale(integrand, factor), scale(answer, factor)


FAMILIES: dict[str, tuple[float, Family]] = {
    "powers": (4, partial(_exercise, grammar.POWERS)),
    "rational": (13, partial(_exercise, grammar.RATIONAL)),
    "radical": (16, partial(_exercise, grammar.RADICAL)),
    "trigonometric": (15, partial(_exercise, grammar.WAVES)),
    "exponential": (4, partial(_exercise, grammar.EXPONENTIAL)),
    "parts": (12, partial(_exercise, grammar.PARTS)),
    "sums": (4, partial(_exercise, grammar.SUMS)),
    "short": (4, partial(_exercise, grammar.SHORT_TREE)),
    "substitution": (13, _substitution),
    "differentiated": (10, partial(_differentiated, grammar.ANY_TREE)),
    "cancelling": (5, partial(_differentiated, grammar.COMPACT)),
}
"""Each family's share of the draws."""


def draw_chunk(seed: str) -> list[tuple[str, Row]]:
    """Checked pairs with their identities."""
    random = Random(seed)
    items = []
    for name in random.choices(list(FAMILIES), [share for share, _ in FAMILIES.values()], k=DRAWS_PER_CHUNK):
        with suppress(ArithmeticError):
            if checked := _check(*FAMILIES[name][1](random)):
                items.append((checked[0], Row(*checked[1:], name)))
    return items


@lru_cache(2 * CACHE)
def _check(integrand: Form, answer: Form) -> tuple[str, str, str] | None:
    """The identity and both spellings, if the pair is short enough and right."""
    question = to_tree(integrand)
    asked = to_prefix(question)
    if not varies(integrand) or not _fits(asked, MAX_INTEGRAND) or from_tree(question) != integrand:
        return None
    reply = to_tree(tidy(answer))
    answered = to_prefix(reply)
    if not _fits(answered, MAX_ANSWER) or not samples.is_right(question, reply):
        return None
    return samples.identity(question), write_tokens(asked), write_tokens(answered)


def _fits(tokens: list[Token], length: int) -> bool:
    return len(tokens) <= length and all(
        abs(token) <= MAX_NUMBER for token in tokens if isinstance(token, int)
    )


def tidy(answer: Form) -> Form:
    """The answer but for a constant, with its logarithms and inverse functions in their plainest form."""
    parts = []
    for monomial, coefficient in answer:
        if monomial and monomial[-1][0].varies and monomial[-1][1] == 1 and not varies(term(monomial[:-1])):
            parts.append(distribute(((monomial[:-1], coefficient),), _plainest(monomial[-1][0])))
        else:
            parts.append(((monomial, coefficient),))
    return tuple(part for part in add(*parts) if varies((part,)))


@lru_cache(CACHE)
def _plainest(base: Atom) -> Form:
    inner = base.argument
    if base.name == "log":
        factors = factored(inner)[0]
        if not (factors and factors[0][0].name == "cos" and inner == call("tan", factors[0][0].argument)):
            return add(*[scale(_real_log(from_factors(((part, 1),))), n) for part, n in factors])
    if base.name in ("atan", "atanh") and len(inner) == 1:
        angle = inner[0][0][-1][0].argument
        if angle and inner == call(base.name[1:], angle):
            return angle
    if base.name == "atanh" and min(map(abs, samples.real_values(to_tree(inner))), default=0) >= 1:
        return call("atanh", power(inner, -1))
    return lone(base)


def _real_log(argument: Form) -> Form:
    negative = max(samples.real_values(to_tree(argument)), default=1) <= 0
    return call("log", scale(argument, -1) if negative else argument)

"""The `polynomial` corpus: the paper's Algorithm 1, expanded and differentiated."""

from collections.abc import Sequence
from random import Random
from typing import Any

from core.integration.corpus.splits import Row, spell
from core.integration.expressions import polynomial
from core.integration.expressions.polynomial import Polynomial
from core.integration.expressions.tree import Expr

OPERATORS = "+-*^"
MAX_OPERATORS = 10
EXPONENTS = (2, 3, 4)
MAX_DEGREE = 12
MAX_COEFFICIENT = 3000
TREES_PER_CHUNK = 5000


def random_tree(random: Random) -> Expr:
    """Algorithm 1, from the bottom up.

    Its nodes share one budget, which each first operand uses up. So every second operand is a leaf.
    """
    tree = _leaf(random)
    for _ in range(_pick(range(1, MAX_OPERATORS + 1), random)):
        operator = _pick(OPERATORS, random)
        tree = (operator, tree, _pick(EXPONENTS, random) if operator == "^" else _leaf(random))
    return tree


def _leaf(random: Random) -> Expr:
    if random.random() < 0.5:
        return "x"
    return _pick((-1, 1), random) * round(MAX_COEFFICIENT ** random.random())


def _pick(choices: Sequence[Any], random: Random) -> Any:
    """Several times quicker than `random.choice`, and the same in every version of Python."""
    return choices[int(random.random() * len(choices))]


def make_pair(tree: Expr) -> tuple[Polynomial, Polynomial] | None:
    """The integrand and the antiderivative, if they are within the corpus's limits."""
    try:
        antiderivative = polynomial.expand(tree, MAX_DEGREE)  # no later leaf can lower it again
    except polynomial.NotExpandable:
        return None
    antiderivative.pop(0, None)
    integrand = polynomial.derivative(antiderivative)
    # No coefficient of the antiderivative is larger than the one that it becomes.
    if (
        integrand
        and max(antiderivative) <= MAX_DEGREE
        and max(map(polynomial.size, integrand.values())) <= MAX_COEFFICIENT
    ):
        return integrand, antiderivative
    return None


def identity(integrand: Expr) -> str:
    """The same for integrands of equal value."""
    try:
        return spell(polynomial.to_tree(polynomial.expand(integrand)))
    except polynomial.NotExpandable:
        return spell(integrand)


def draw_chunk(seed: str) -> list[tuple[str, Row]]:
    """Pairs with their identities."""
    random = Random(seed)
    pairs = filter(None, (make_pair(random_tree(random)) for _ in range(TREES_PER_CHUNK)))
    distinct = {frozenset(pair[0].items()): pair for pair in pairs}
    spellings = ([spell(polynomial.to_tree(side)) for side in pair] for pair in distinct.values())
    return [(integrand, Row(integrand, answer, "algorithm-1")) for integrand, answer in spellings]

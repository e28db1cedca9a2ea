"""The `polynomial` corpus: the paper's Algorithm 1, expanded and differentiated."""

from math import exp, log
from random import Random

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
    """Algorithm 1. All nodes share one budget, which the first operand uses up, so the tree is a chain."""
    budget = random.randint(1, MAX_OPERATORS) + 1

    def node() -> Expr:
        nonlocal budget
        budget -= 1
        if budget <= 0:
            return _leaf(random)
        operator = random.choice(OPERATORS)
        return (operator, node(), random.choice(EXPONENTS) if operator == "^" else node())

    return node()


def _leaf(random: Random) -> Expr:
    if random.random() < 0.5:
        return "x"
    return random.choice((-1, 1)) * round(exp(random.uniform(0, log(MAX_COEFFICIENT))))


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
        and max(map(abs, integrand.values())) <= MAX_COEFFICIENT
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
    rows = (Row(spell(polynomial.to_tree(f)), spell(polynomial.to_tree(F)), "algorithm-1") for f, F in pairs)
    return [(row.integrand, row) for row in rows]

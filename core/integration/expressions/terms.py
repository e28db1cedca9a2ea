"""A sum's terms without their outer coefficients, which least squares can find again.

A coefficient is made of whole numbers and their square roots. Other constants, such as pi, stay in the term.
"""

from functools import reduce

from core.integration.expressions.tree import Expr


def bare_terms(expr: Expr) -> list[Expr]:
    """Each distinct term once, in its order: 3x^2 - sin(2x)/2 + 5 gives x^2, sin(2x) and 1."""
    bare = _bare(expr)
    if isinstance(bare, tuple) and bare[0] in ("+", "-"):
        return list(dict.fromkeys(bare_terms(bare[1]) + bare_terms(bare[2])))
    return [bare]


def without_coefficients(expr: Expr) -> Expr:
    """The sum of the bare terms, nested to the right as the corpora's sums are."""
    return reduce(lambda rest, term: ("+", term, rest), reversed(bare_terms(expr)))


def _bare(expr: Expr) -> Expr:
    if not isinstance(expr, tuple):
        return 1 if isinstance(expr, int) else expr
    if expr[0] == "sqrt" and isinstance(expr[1], int):
        return 1
    if expr[0] not in ("*", "/"):
        return expr
    left, right = _bare(expr[1]), _bare(expr[2])
    if right == 1:
        return left
    return right if left == 1 and expr[0] == "*" else (expr[0], left, right)

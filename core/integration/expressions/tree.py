"""The expression tree, its operators, and prefix notation both ways.

A tree is a whole number, a symbol, or a tuple of an operator and its operands: `("*", 3, ("^", "x", 2))`.
Plain tuples are quick to build, to compare and to hash.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from core.errors import InputError

Expr: TypeAlias = int | str | tuple[Any, ...]
Token: TypeAlias = int | str

SYMBOLS = ("x", "pi", "e")
BINARY = ("+", "-", "*", "/", "^")
CIRCULAR = ("sin", "cos", "tan", "cot", "sec", "csc")
HYPERBOLIC = tuple(f"{name}h" for name in CIRCULAR)
INVERSE = tuple(f"a{name}" for name in CIRCULAR + HYPERBOLIC)
FUNCTIONS = ("sqrt", "exp", "log", *CIRCULAR, *HYPERBOLIC, *INVERSE)
ARITY: dict[str, int] = dict.fromkeys(BINARY, 2) | dict.fromkeys(FUNCTIONS, 1) | dict.fromkeys(SYMBOLS, 0)
"""Every token that is not a number, with the count of its operands."""

MAX_DEPTH = 100
"""Deeper trees are refused where they are read, so the functions that walk a tree may recurse."""
MAX_DIGITS = 100


def to_prefix(expr: Expr) -> list[Token]:
    tokens: list[Token] = []
    pending = [expr]
    while pending:
        node = pending.pop()
        if isinstance(node, tuple):
            tokens.append(node[0])
            pending += node[:0:-1]
        else:
            tokens.append(node)
    return tokens


def from_prefix(tokens: Sequence[Token]) -> Expr:
    """The tree that the tokens spell. Raises InputError unless they spell exactly one."""
    stack: list[tuple[Expr, int]] = []
    for token in reversed(tokens):
        arity = 0 if isinstance(token, int) else ARITY.get(token)
        if arity is None:
            raise InputError(f"unknown token {str(token)[:20]!r} in a prefix expression")
        if arity == 0:
            stack.append((token, 1))
            continue
        if arity > len(stack):
            raise InputError(f"{token!r} lacks an operand in a prefix expression")
        operands, depths = zip(*(stack.pop() for _ in range(arity)), strict=True)
        if max(depths) >= MAX_DEPTH:
            raise InputError(f"the expression is nested more than {MAX_DEPTH} deep")
        stack.append(((token, *operands), max(depths) + 1))
    if len(stack) != 1:
        raise InputError(f"the prefix tokens spell {len(stack)} expressions instead of one")
    return stack[0][0]


def write_tokens(tokens: Sequence[Token]) -> str:
    return " ".join(map(str, tokens))


def read_tokens(line: str) -> list[Token]:
    return [word if word in ARITY else _number_or_word(word) for word in line.split()]


def _number_or_word(word: str) -> Token:
    return int(word) if word.removeprefix("-").isdecimal() and len(word) <= MAX_DIGITS else word


def subtrees(expr: Expr) -> Iterator[Expr]:
    """The tree itself and everything below it, in prefix order."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, tuple):
            pending += node[:0:-1]


def substitute(expr: Expr, value: Expr) -> Expr:
    """The tree with `value` in the place of x."""
    if isinstance(expr, tuple):
        return (expr[0], *(substitute(operand, value) for operand in expr[1:]))
    return value if expr == "x" else expr


def same_structure(first: Sequence[Token], second: Sequence[Token]) -> bool:
    """Whether two prefix expressions are equal but for the values of their numbers."""
    return len(first) == len(second) and all(
        a == b or (isinstance(a, int) and isinstance(b, int)) for a, b in zip(first, second, strict=True)
    )

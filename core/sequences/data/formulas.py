"""Many formulas at once: their trees stored level by level, their terms, their text and their complexity.

One NumPy call handles every node of one level that has the same operator, whatever its formula.

Shapes: n formulas, T = 50 terms.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from core.sequences.data import arithmetic
from core.sequences.data.arrays import MIN_LENGTH, TERMS

Op = IntEnum("Op", "CONSTANT X PRIME ADD SUB MUL POWER EXP MOD SIN COS PERIODIC FINITE", start=0)
SUM, PRODUCT, POWER, ATOM = range(4)


@dataclass(frozen=True)
class Operator:
    text: str
    """With `{}` for each operand."""
    apply: Callable[..., np.ndarray]
    binding: int = ATOM
    bare: tuple[int, int] = (SUM, SUM)
    """The loosest binding that each operand may have without brackets."""


LEAVES = {Op.X: ("x", arithmetic.X), Op.PRIME: ("prime(x)", arithmetic.PRIMES)}
OPERATORS = {
    Op.ADD: Operator("{}+{}", arithmetic.add, SUM, (SUM, PRODUCT)),
    Op.SUB: Operator("{}-{}", arithmetic.subtract, SUM, (SUM, PRODUCT)),
    Op.MUL: Operator("{}*{}", np.multiply, PRODUCT, (PRODUCT, POWER)),
    Op.POWER: Operator("{}^{}", arithmetic.power, POWER, (ATOM, ATOM)),
    Op.EXP: Operator("{}^{}", arithmetic.power, POWER, (ATOM, ATOM)),
    Op.MOD: Operator("mod({},{})", arithmetic.modulo),
    Op.SIN: Operator("sin(pi/2*{})", arithmetic.sine, ATOM, (POWER, POWER)),
    Op.COS: Operator("cos(pi/2*{})", arithmetic.cosine, ATOM, (POWER, POWER)),
    Op.PERIODIC: Operator("periodic({},{})", arithmetic.repeat),
    Op.FINITE: Operator("finite({},{})", arithmetic.stop),
}
TEXTS = {op: text for op, (text, _) in LEAVES.items()} | {op: kind.text for op, kind in OPERATORS.items()}
ARITY = np.array([TEXTS.get(op, "").count("{}") for op in Op])
BINDING = np.array([OPERATORS[op].binding if op in OPERATORS else ATOM for op in Op])
BARE = np.array([OPERATORS[op].bare if op in OPERATORS else (SUM, SUM) for op in Op])
OWN_LENGTH = np.array([len(TEXTS.get(op, "").replace("{}", "")) for op in Op])


@dataclass(frozen=True)
class Level:
    """The nodes at one depth. Their operands are the next level's nodes, in the same order."""

    ops: np.ndarray
    constants: np.ndarray
    """Read only where the node is a constant."""

    def where(self, op: Op) -> np.ndarray:
        return (self.ops == op.value).nonzero()[0]

    def operations(self) -> Iterator[tuple[Op, np.ndarray, list[np.ndarray]]]:
        """Each operator that occurs, its nodes, and their operands' places in the next level."""
        arity = ARITY[self.ops]
        first = np.cumsum(arity) - arity
        for op in OPERATORS:
            if len(nodes := self.where(op)):
                yield op, nodes, [first[nodes] + place for place in range(ARITY[op])]

    def bracketed(self, below: "Level") -> np.ndarray:
        """Which nodes of the next level are written in brackets."""
        return BINDING[below.ops] < BARE[self.ops][np.arange(2) < ARITY[self.ops, None]]


Forest = list[Level]
"""The first level holds each formula's root."""


def select(forest: Forest, chosen: np.ndarray) -> Forest:
    """The formulas where `chosen` is true."""
    levels = []
    for level in forest:
        levels.append(Level(level.ops[chosen], level.constants[chosen]))
        chosen = chosen.repeat(ARITY[level.ops])
    return levels


def evaluate(forest: Forest) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Terms [n, T], lengths [n], and the most that each degree [n] can be if the terms are a polynomial's."""
    # A level's values are the rows `rows` of `table`, where equal leaves share one.
    table, rows, degrees = np.empty((0, TERMS)), np.empty(0, np.intp), np.empty(0)
    with np.errstate(all="ignore"):
        for level in reversed(forest):
            below, rows_below, degrees_below = table, rows, degrees
            table, rows, filled = _leaf_table(level)
            degrees = (level.ops == Op.X.value).astype(float)
            for op, nodes, places in level.operations():
                operands = [below.take(rows_below[place], 0) for place in places]
                rows[nodes] = np.arange(filled, filled := filled + len(nodes))
                table[filled - len(nodes) : filled] = OPERATORS[op].apply(*operands)
                degrees[nodes] = _degree(
                    op, degrees_below[places[0]], degrees_below[places[-1]], operands[-1]
                )
        return *arithmetic.to_terms(table.take(rows, 0)), degrees


def _leaf_table(level: Level) -> tuple[np.ndarray, np.ndarray, int]:
    """The level's table with its leaves filled in, the leaves' rows in it, and how many rows they take."""
    rows = np.empty(len(level.ops), np.intp)
    nodes = level.where(Op.CONSTANT)
    constants, rows[nodes] = np.unique(level.constants[nodes], return_inverse=True)
    filled = len(constants) + len(LEAVES)
    table = np.empty((filled + np.count_nonzero(ARITY[level.ops]), TERMS))
    table[: len(constants)] = constants[:, None]
    for row, (op, (_, values)) in enumerate(LEAVES.items(), len(constants)):
        table[row], rows[level.where(op)] = values, row
    return table, rows, filled


def _degree(op: Op, left: np.ndarray, right: np.ndarray, right_values: np.ndarray) -> np.ndarray:
    if op in (Op.POWER, Op.EXP):
        exponents = np.abs(right_values[:, :MIN_LENGTH])
        return np.where((exponents == exponents[:, :1]).all(1), left * exponents[:, 0], 0)
    if op in (Op.SIN, Op.COS):
        return np.zeros_like(left)
    return left + right if op is Op.MUL else np.maximum(left, right)


def complexity(forest: Forest) -> np.ndarray:
    """float32 [n, 3]: the length of each formula's text, its tree's depth, and its leaves."""
    count = len(forest[0].ops)
    owners = np.arange(count)
    length, depth, leaves = np.zeros((3, count))
    for number, level in enumerate(forest):
        digits = 1 + np.searchsorted(10 ** np.arange(1, 16), level.constants, "right")
        characters = np.where(level.ops == Op.CONSTANT.value, digits, OWN_LENGTH[level.ops])
        if number:
            characters += 2 * forest[number - 1].bracketed(level)
        arity = ARITY[level.ops]
        length += np.bincount(owners, characters, count)
        leaves += np.bincount(owners[arity == 0], minlength=count)
        depth[owners] = number + 1
        owners = owners.repeat(arity)
    return np.stack([length, depth, leaves], 1).astype(np.float32)


def write(forest: Forest) -> np.ndarray:
    """Each formula's text, as Python strings."""
    below = np.empty(0, object)
    for number, level in reversed(list(enumerate(forest))):
        text = np.empty(len(level.ops), object)
        nodes = level.where(Op.CONSTANT)
        text[nodes] = list(map(str, level.constants[nodes].tolist()))
        for op, (word, _) in LEAVES.items():
            text[level.where(op)] = word
        for op, nodes, places in level.operations():
            text[nodes] = list(map(TEXTS[op].format, *(below[place].tolist() for place in places)))
        if number:
            loose = forest[number - 1].bracketed(level)
            text[loose] = "(" + text[loose] + ")"
        below = text
    return below

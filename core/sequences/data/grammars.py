"""The seven grammars: drawing formulas, and keeping those whose class shows in their terms.

Shapes: n formulas, T = 50 terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from core.sequences.data.arrays import GRAMMAR_CLASSES, MIN_LENGTH, TERMS, Sequences
from core.sequences.data.formulas import ARITY, Forest, Level, Op, complexity, evaluate, select, write
from core.sequences.data.keys import WEIGHTS
from core.sequences.data.merging import Batch

MIN_LEAVES = 3
MAX_LEAVES = 14
TINY = 0.1
LONGER = 0.75
"""A formula with one more leaf is this much as likely."""
ANOTHER_DIGIT = 0.3
MAX_DIGITS = 6
MAX_POWER = 9
MAX_PERIOD = TERMS // 2
MAX_DEGREE = 19

# How often each node is drawn, where its subformula has one leaf and where it has more.
LAST = {Op.CONSTANT: 5.0, Op.X: 5.0}
INNER = {Op.ADD: 3.0, Op.SUB: 2.0, Op.MUL: 3.0, Op.POWER: 1.0}
RIGHT_CONSTANTS: dict[Op, Callable[[np.random.Generator, int], np.ndarray]] = {
    Op.POWER: lambda rng, count: np.minimum(1 + rng.geometric(0.55, count), MAX_POWER),
    Op.PERIODIC: lambda rng, count: rng.integers(2, MAX_PERIOD + 1, count),
    Op.FINITE: lambda rng, count: rng.integers(MIN_LENGTH, TERMS, count),
}


@dataclass(frozen=True)
class Grammar:
    """What a class adds to polynomials: nodes with their weights, or one operator around the formula."""

    last: dict[Op, float]
    inner: dict[Op, float]
    around: Op | None = None
    share: float = 1.0
    """Of the draws. It is larger where more formulas are repeats or grow too fast."""


GRAMMARS = {
    "polynomial": Grammar({}, {}, share=1.4),
    "exponential": Grammar({}, {Op.EXP: 0.5}, share=2.0),
    "trigonometric": Grammar({Op.SIN: 0.5, Op.COS: 0.5}, {Op.SIN: 0.3, Op.COS: 0.3}, share=1.4),
    "prime": Grammar({Op.PRIME: 2.0}, {}, share=1.2),
    "modulo": Grammar({}, {Op.MOD: 2.0}, share=1.5),
    "periodic": Grammar({}, {}, Op.PERIODIC),
    "finite": Grammar({}, {}, Op.FINITE),
}
POLYNOMIAL, PERIODIC, FINITE = map(GRAMMAR_CLASSES.index, ("polynomial", "periodic", "finite"))
FREE = -1
TICKETS = 1000


def _tickets(weights: dict[Op, float]) -> np.ndarray:
    """Each node as many times as its weight earns it, so that a draw is one look-up."""
    totals = np.cumsum([weights.get(op, 0.0) for op in Op])
    return np.searchsorted(totals / totals[-1], np.arange(TICKETS) / TICKETS, "right")


_IN_ORDER = [GRAMMARS[name] for name in GRAMMAR_CLASSES]
SHARES = np.array([grammar.share for grammar in _IN_ORDER])
AROUND = np.array([FREE if grammar.around is None else grammar.around for grammar in _IN_ORDER])
PLAIN = np.array([op in LAST | INNER for op in Op])
# By grammar, whether the node must be the grammar's own, and whether it has several leaves.
LOTTERY = np.array(
    [
        [
            [_tickets(LAST | grammar.last), _tickets(INNER | grammar.inner)],
            [_tickets(grammar.last or LAST), _tickets(grammar.inner or INNER)],
        ]
        for grammar in _IN_ORDER
    ]
)


@dataclass(frozen=True)
class Slots:
    """Nodes that are yet to be drawn."""

    grammars: np.ndarray
    leaves: np.ndarray
    owing: np.ndarray
    """Whether the grammar's own operator must occur here or below."""
    ops: np.ndarray
    """FREE, unless the parent has settled it."""
    constants: np.ndarray


def draw_constants(rng: np.random.Generator, count: int) -> np.ndarray:
    """One digit, then another for as long as chance wills it."""
    digits = np.searchsorted(1 - ANOTHER_DIGIT ** np.arange(1, MAX_DIGITS), rng.random(count))
    lowest = (10 ** np.arange(MAX_DIGITS))[digits]
    return lowest + (9 * lowest * rng.random(count)).astype(np.int64)


def draw_forest(rng: np.random.Generator, grammars: np.ndarray) -> Forest:
    """One formula from each of `grammars`, which are places in GRAMMAR_CLASSES."""
    weights = LONGER ** np.arange(MAX_LEAVES - MIN_LEAVES + 1)
    leaves = MIN_LEAVES + rng.choice(len(weights), len(grammars), p=weights / weights.sum())
    # Formulas of one or two leaves are so few that a small share of the draws finds them all.
    leaves[rng.random(len(leaves)) < TINY] -= MIN_LEAVES - 1
    around = AROUND[grammars]
    owing = grammars != POLYNOMIAL
    slots = Slots(grammars, leaves + (around != FREE), owing, around, draw_constants(rng, len(grammars)))
    forest = []
    while len(slots.ops):
        own = slots.owing & (rng.random(len(slots.ops)) * (slots.leaves - 1) ** 2 < 1)
        tickets = rng.integers(TICKETS, size=len(own))
        drawn = LOTTERY[slots.grammars, own.view(np.int8), np.minimum(slots.leaves - 1, 1), tickets]
        forest.append(Level(np.where(slots.ops == FREE, drawn, slots.ops), slots.constants))
        slots = _operand_slots(rng, slots, forest[-1].ops)
    return forest


def _operand_slots(rng: np.random.Generator, parents: Slots, ops: np.ndarray) -> Slots:
    inner = np.flatnonzero(ARITY[ops])
    ops, total, count = ops[inner], parents.leaves[inner], len(inner)
    angle, exponential = ARITY[ops] == 1, ops == Op.EXP.value
    constants = draw_constants(rng, 2 * count).reshape(count, 2)
    fixed = np.zeros(count, bool)
    for op, draw in RIGHT_CONSTANTS.items():
        chosen = ops == op.value
        constants[chosen, 1] = draw(rng, int(chosen.sum()))
        fixed |= chosen

    right = 1 + ((total - 1) * rng.random(count)).astype(np.int64)
    # Moduli and exponents are often short, as they are in the sequences that people write down.
    right[fixed | ((exponential | (ops == Op.MOD.value)) & (rng.random(count) < 0.5))] = 1
    right[angle] = 0
    leaves = np.stack([total - right, right], 1)
    larger = np.arange(2) == (right > total - right)[:, None]
    owing = larger & (parents.owing[inner] & PLAIN[ops])[:, None]

    # A subformula without x is only a constant in disguise. Some are left, for (1-2)^x and its like.
    side = np.where(fixed | angle, 0, np.where(exponential, 1, rng.integers(2, size=count)))
    needs_x = (exponential & (right == 1)) | ((total <= 2) & (rng.random(count) < 0.9))
    settled = np.where(needs_x[:, None] & (np.arange(2) == side[:, None]) & (leaves == 1), Op.X.value, FREE)
    settled[owing] = FREE
    settled[fixed, 1] = Op.CONSTANT

    used = leaves > 0
    grammars = np.where(angle, POLYNOMIAL, parents.grammars[inner]).repeat(2 - angle)
    return Slots(grammars, leaves[used], owing[used], settled[used], constants[used])


@cache
def _difference_weights() -> np.ndarray:
    """uint64 [T + 1, T]: for each length, a random mix of the differences of the highest telling order."""
    weights = np.zeros((TERMS + 1, TERMS), np.uint64)
    for length in range(1, TERMS + 1):
        differences = np.diff(np.eye(length, dtype=np.uint64), min(length - 1, MAX_DEGREE + 1), axis=0)
        weights[length, :length] = WEIGHTS[: len(differences)] @ differences
    return weights


def is_polynomial(terms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """bool [n]: whether a polynomial of degree at most 19 gives the terms, with one term or more to spare."""
    return np.einsum("nt,nt->n", terms.view(np.uint64), _difference_weights()[lengths]) == 0


def class_shows(
    grammars: np.ndarray, terms: np.ndarray, lengths: np.ndarray, degrees: np.ndarray
) -> np.ndarray:
    """bool [n]: whether what the grammar adds matters. Where it doesn't, a plain polynomial is left."""
    beyond_polynomials = ~is_polynomial(terms, lengths) & (degrees <= np.minimum(lengths - 2, MAX_DEGREE))
    repeats = (grammars != PERIODIC) | (lengths == TERMS)
    return (beyond_polynomials & repeats) | (grammars == POLYNOMIAL) | (grammars == FINITE)


def draw_sequences(rng: np.random.Generator, attempts: int) -> Batch:
    """The sequences that are kept out of `attempts` formulas."""
    grammars = rng.choice(len(SHARES), attempts, p=SHARES / SHARES.sum())
    forest = draw_forest(rng, grammars)
    terms, lengths, degrees = evaluate(forest)
    kept = (lengths >= MIN_LENGTH) & class_shows(grammars, terms, lengths, degrees)
    forest = select(forest, kept)
    sequences = Sequences.unlabelled(terms[kept], lengths[kept])
    sequences.labels[:, : len(GRAMMAR_CLASSES)] = grammars[kept, None] == np.arange(len(GRAMMAR_CLASSES))
    sequences.complexity[:] = complexity(forest)
    return Batch(sequences, lambda chosen: write(select(forest, chosen)))

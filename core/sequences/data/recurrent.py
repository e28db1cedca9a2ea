"""Random linear recurrences, an optional addition to the training split.

Each is the series of a fraction of short polynomials. Factors 1 - z^k in the denominator give the
polynomial growth and the periods that real sequences have; free coefficients alone nearly always explode.

Shapes: n sequences, T = 50 terms. A polynomial is a row of coefficients by rising power.
"""

import numpy as np

from core.sequences.data.arithmetic import to_terms
from core.sequences.data.arrays import CLASSES, MIN_LENGTH, TERM_LIMIT, TERMS, Sequences
from core.sequences.data.grammars import is_polynomial
from core.sequences.data.keys import synthetic_splits
from core.sequences.data.merging import Batch

FACTORS = 3
FACTOR_DEGREE = 4
ORDER = FACTORS * FACTOR_DEGREE
NUMERATOR_TERMS = 6


def _small_polynomials(rng: np.random.Generator, count: int, terms: int, smaller: float) -> np.ndarray:
    sizes = rng.geometric(smaller, (count, terms)) - 1
    signs = rng.choice([1, -1], (count, terms), p=[0.7, 0.3])
    return sizes * signs * (np.arange(terms) <= rng.integers(terms, size=(count, 1)))


def _draw_coefficients(rng: np.random.Generator, count: int) -> np.ndarray:
    """int64 [n, ORDER]: the weights of a(x-1), a(x-2) and so on."""
    denominator = np.zeros((count, ORDER + 1), np.int64)
    denominator[:, 0] = 1
    for _ in range(FACTORS):
        cycle = np.arange(1, FACTOR_DEGREE + 1) == rng.geometric(0.5, (count, 1))
        free = _small_polynomials(rng, count, FACTOR_DEGREE, smaller=0.55)
        factor = np.where(rng.random((count, 1)) < 0.5, cycle, free)
        before = denominator.copy()
        for lag in range(1, FACTOR_DEGREE + 1):
            denominator[:, lag:] -= factor[:, lag - 1, None] * before[:, :-lag]
    return -denominator[:, 1:]


def _series(numerator: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """int64 [n, T], exact up to each row's first term of 16 digits."""
    values = np.zeros((len(numerator), ORDER + TERMS), np.int64)
    values[:, ORDER : ORDER + NUMERATOR_TERMS] = numerator
    for x in range(TERMS):
        term = values[:, ORDER + x] + np.einsum("nk,nk->n", values[:, x : ORDER + x], coefficients[:, ::-1])
        values[:, ORDER + x] = term.clip(-TERM_LIMIT, TERM_LIMIT)
    return values[:, ORDER:]


def _used(polynomials: np.ndarray) -> np.ndarray:
    """How many coefficients each row has, up to its last that is not zero."""
    return ((polynomials != 0) * np.arange(1, polynomials.shape[1] + 1)).max(1)


def draw_recurrences(rng: np.random.Generator, attempts: int) -> Batch:
    """Sequences, and their formulas as `recurrence([coefficients],[first terms])`.

    No grammar made them, so their complexity is unknown, and so are the classes that they may share.
    Those of an evaluation split are dropped: arms with and without recurrences are scored on the same items.
    """
    coefficients = _draw_coefficients(rng, attempts)
    numerator = _small_polynomials(rng, attempts, NUMERATOR_TERMS, smaller=0.3)
    terms, lengths = to_terms(_series(numerator, coefficients).astype(float))
    orders = _used(coefficients)
    given = np.maximum(orders, _used(numerator))
    within_int64 = np.abs(coefficients).sum(1) < np.iinfo(np.int64).max // TERM_LIMIT
    shows = (orders > 0) & (lengths >= np.maximum(MIN_LENGTH, 2 * given))
    kept = np.flatnonzero(shows & within_int64 & (synthetic_splits(terms) == 0))

    sequences = Sequences.unlabelled(terms[kept], lengths[kept])
    sequences.labels[:, CLASSES.index("polynomial")] = is_polynomial(sequences.terms, sequences.lengths)
    sequences.labels[:, [CLASSES.index("prime"), CLASSES.index("finite")]] = 0

    def formula(row: int) -> str:
        lists = coefficients[row, : orders[row]].tolist(), terms[row, : given[row]].tolist()
        return f"recurrence{lists}".replace(" ", "")

    return Batch(sequences, lambda chosen: np.array([formula(row) for row in kept[chosen]], object))

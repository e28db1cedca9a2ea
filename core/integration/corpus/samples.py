"""Integrands at a few fixed points, in floats: quick enough for every pair of a large corpus."""

from functools import lru_cache

import numpy as np

from core.integration.expressions.numeric import float_leaf, float_step, in_basic_functions
from core.integration.expressions.tree import Expr
from core.integration.verification import branch_points, verify

# Far from the roots of small polynomials, and dense near 0, where many integrands have a narrow domain.
_SIZES = np.array(
    [0.5837, 1.2719, 0.2341, 2.1377, 0.8419, 3.3941, 0.0763, 1.8269, 0.3947, 4.7083, 2.6911, 6.9337]
)
POINTS = np.concatenate([_SIZES, -_SIZES])
_ZEROS = 0 * POINTS
STEP = 1e-6
_AROUND = np.concatenate([POINTS + STEP, POINTS - STEP]).astype(complex)


@lru_cache(1 << 16)
def _values(expr: Expr, real: bool) -> np.ndarray:
    """At POINTS, or as complex numbers on both sides of them. The pairs of a corpus share most subtrees."""
    if not isinstance(expr, tuple):
        return float_leaf(expr, POINTS if real else _AROUND)
    if definition := in_basic_functions(expr[0], expr[1]):
        return _values(definition, real)
    return float_step(expr[0], *[_values(operand, real) for operand in expr[1:]])


def real_values(expr: Expr) -> list[float]:
    """At those of POINTS where the tree is real."""
    with np.errstate(all="ignore"):
        values = _values(expr, True) + _ZEROS
    return values[np.isfinite(values)].tolist()


def identity(integrand: Expr) -> str:
    """The same for integrands of equal value: the first two real values, to 8 digits."""
    return " ".join(f"{value:.7e}" for value in real_values(integrand)[:2]) or str(integrand)


def is_right(integrand: Expr, antiderivative: Expr) -> bool:
    """Whether the answer's slope is the integrand at each point where that is real.

    `verify`, which is many times slower, decides where floats leave doubt or these points can't tell.
    """
    with np.errstate(all="ignore"):
        wanted = _values(integrand, True) + _ZEROS
        around = _values(antiderivative, False)
        if not around.ndim:
            return False
        error = abs((around[: len(POINTS)] - around[len(POINTS) :]) / (2 * STEP) - wanted)
        excess = error - 1e-5 * abs(wanted)
        agreeing, within_rounding = np.count_nonzero(excess < 0), np.count_nonzero(excess < 1e-7)
        real = np.count_nonzero(np.isfinite(wanted))
        if np.count_nonzero(error > 0.1 * abs(wanted) + 1e-3) > 1 or not real:
            return False
    covered = all(abs(point) < _SIZES[-1] for point in branch_points(integrand))
    return bool(covered and agreeing >= 3 and within_rounding == real) or verify(integrand, antiderivative)

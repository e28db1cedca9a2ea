"""Integrands at a few fixed points, in floats: quick enough for every pair of a large corpus."""

from functools import lru_cache

import numpy as np

from core.integration.expressions.numeric import float_leaf, float_step, in_basic_functions
from core.integration.expressions.tree import Expr

_SIZES = np.array([0.6180339, 1.3247179, 0.2614972, 2.2360679, 0.8346268, 3.3598856, 0.0765432, 1.7052111])
_SIZES = np.concatenate([_SIZES, [4.6692016, 5.8598744, 7.3890561, 11.0901699]])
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


def looks_right(integrand: Expr, antiderivative: Expr) -> bool:
    """Whether the answer's slope is the integrand at each point where that is real, and those are several."""
    with np.errstate(all="ignore"):
        wanted = _values(integrand, True)
        around = _values(antiderivative, False)
        if not around.ndim:
            return False
        above, below = around[: len(POINTS)], around[len(POINTS) :]
        error = abs((above - below) / (2 * STEP) - wanted)
        usable = abs(wanted + _ZEROS) < 1e12
        agrees = error <= 1e-6 * abs(wanted) + 1e-8 * abs(above) + 1e-8
        telling = agrees & (error < 1e-6 * abs(wanted))
        return np.count_nonzero(telling) >= 3 and not np.count_nonzero(usable & ~agrees)

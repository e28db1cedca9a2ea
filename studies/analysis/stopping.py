"""What it takes to look at a test several times, and when to give up on it.

Each look uses the same stricter level, after Pocock (1977). The p-values and intervals are then Jennison and
Turnbull's (1989) repeated ones, which hold whatever made an arm stop.
"""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtr

HOPE = 0.1
"""An arm gets no more seeds once it has less than this chance of a verdict by the last look."""
BOUNDS = np.linspace(0.01, 7, 36)
NODES = 96


def repeated(p: np.ndarray, looks: Sequence[int]) -> np.ndarray:
    """The chance of a p-value this small at any of the looks, where there is no difference."""
    if len(looks) < 2:
        return p
    single, any_look = _chances(tuple(looks))
    with np.errstate(divide="ignore"):
        return np.minimum(p * np.exp(np.interp(np.log(p), single, any_look - single)), 1)


def nominal(alpha: np.ndarray | float, looks: Sequence[int]) -> np.ndarray:
    """The level for each look that makes `alpha` over all. The inverse of `repeated`."""
    if len(looks) < 2:
        return np.asarray(alpha)
    single, any_look = _chances(tuple(looks))
    return np.asarray(alpha * np.exp(np.interp(np.log(alpha), any_look, single - any_look)))


@functools.cache
def _chances(looks: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Logarithms of the chance that |Z| passes each of `BOUNDS`, from the last: at one look, and at any."""
    bounds = BOUNDS[::-1]
    return np.log(2 * ndtr(-bounds)), np.log([_crossing(bound, looks) for bound in bounds])


def _crossing(bound: float, looks: Sequence[int]) -> float:
    """Follows the density of the running sum from look to look, and adds up what leaves it."""
    grid = (np.arange(NODES) + 0.5) * 2 / NODES - 1
    sums, mass, before, total = np.zeros(1), np.ones(1), 0, 0.0
    for count in looks:
        edge, spread = bound * np.sqrt(count), np.sqrt(count - before)
        total += mass @ (ndtr((sums - edge) / spread) + ndtr((-edge - sums) / spread))
        gaps = (grid[:, None] * edge - sums) / spread
        density = np.exp(-(gaps**2) / 2) @ mass / (spread * np.sqrt(2 * np.pi))
        sums, mass, before = grid * edge, density * 2 * edge / NODES, count
    return min(total, 1.0)


def chance_within(
    mean: np.ndarray, error: np.ndarray, freedom: np.ndarray, share: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """That the mean at the last look lies within ±`reach`, with `share` of its seeds in. Predictive power."""
    with np.errstate(all="ignore"):
        spread = error * np.sqrt(1 - share)
        return np.maximum(
            stdtr(freedom, (reach - mean) / spread) - stdtr(freedom, (-reach - mean) / spread), 0
        )

"""What arms know together about seed noise: the prior of a moderated t-test.

The prior variance is the residual variance of `value ~ arm + seed`, pooled over the arms of a cohort. It is
their mean and no median, since an arm whose runs all stall by chance looks steady, and only the others show
what can happen. Two things make it robust:

- An arm stays out of a comparison's pool if it is too wild to explain that comparison, so a bad learning
  rate doesn't hide what the good ones show.
- An arm that is noisier than the rest of its pool borrows less from it.

Shapes: N arms, C cohorts, A the most arms in one, S seeds, G groups that are compared, K arms in a group.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from studies.analysis.statistics import moments

WILD = 3.0
"""A wild arm's standard deviation is above the difference, and this many times that of the arms compared."""


class Prior(NamedTuple):
    """Arrays [G, K]."""

    variance: np.ndarray
    freedom: np.ndarray
    """The pool's degrees of freedom."""
    tail: np.ndarray
    """The F-test's p-value for the arm being noisier than the others in its pool."""


class NoisePool:
    def __init__(self, values: np.ndarray, cohorts: np.ndarray, paired: bool) -> None:
        """`values` [N, S] have NaN for gaps. `cohorts` [N] count from 0, and only one's own arms pool."""
        self._cohorts, self._paired = cohorts, paired
        _, mean, variance = moments(values)
        self._sd = np.sqrt(np.nan_to_num(variance))
        # The quietest arms come first, so that every pool is a running sum.
        order = np.lexsort((mean, self._sd, cohorts))
        self._keys = cohorts[order] + 1j * self._sd[order]
        self._starts = np.searchsorted(cohorts[order], np.arange(cohorts.max() + 1))
        self._ranks = np.argsort(order) - self._starts[cohorts]
        table = np.full((len(self._starts), self._ranks.max() + 1, values.shape[1]), np.nan)  # [C, A, S]
        table[cohorts, self._ranks] = values
        self._steps = _steps(table, paired)
        counted = np.isfinite(self._steps)
        # Arms that a setting doesn't reach have the same values, which are one arm's evidence.
        is_twin = ((table[:, 1:] == table[:, :-1]) | np.isnan(table[:, 1:])).all(axis=2)
        counted[:, 1:] &= ~is_twin[..., None]
        steps = np.where(counted, self._steps, 0)
        self._sums = np.stack([counted, steps, steps**2]).cumsum(axis=2)

    def prior(self, arms: np.ndarray, difference: np.ndarray) -> Prior:
        """For groups of arms [G, K], each with the size [G] of the difference in question."""
        cohorts = self._cohorts[arms]
        limit = np.fmax(WILD * self._sd[arms].max(axis=1), difference)
        last = np.searchsorted(self._keys, cohorts + 1j * limit[:, None], "right") - 1 - self._starts[cohorts]
        count, total, squares = self._sums[:, cohorts, last]
        own = self._steps[cohorts, self._ranks[arms]]
        with np.errstate(all="ignore"):
            if self._paired:
                own = (own - total / count) * np.sqrt(count / (count - 1))
                squares = squares - total**2 / np.maximum(count, 1)
                count = np.maximum(count - 1, 0)
            has_own = np.isfinite(own)
            own_squares, own_freedom = (np.where(has_own, own, 0) ** 2).sum(axis=2), has_own.sum(axis=2)
            pooled, freedom = np.maximum(squares.sum(axis=2), 0), count.sum(axis=2)
            others = np.maximum(pooled - own_squares, 0) / (freedom - own_freedom)
            tail = fdtrc(own_freedom, freedom - own_freedom, own_squares / own_freedom / others)
        return Prior(pooled / np.maximum(freedom, 1), freedom, np.nan_to_num(tail, nan=1.0))


def _steps(table: np.ndarray, paired: bool) -> np.ndarray:
    """Helmert's contrasts [C, A, S - 1]: each seed against those before it, which removes the arm's mean.

    What a seed does to all arms stays the same down a column, however many seeds each arm has. An arm counts
    up to its first gap, so the seeds that most arms have come first.
    """
    gaps = np.isnan(table)
    order = np.argsort(gaps.sum(axis=1, keepdims=True) if paired else gaps, axis=2, kind="stable")
    table, before = np.take_along_axis(table, order, axis=2), np.arange(1, table.shape[2])
    return (table[..., 1:] - table.cumsum(axis=2)[..., :-1] / before) * np.sqrt(before / (before + 1))

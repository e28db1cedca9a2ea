"""Student's t over seeds, with the care that ties need.

A sample has one value for each seed, and NaN where a seed is missing. For a comparison the values are paired
differences. Shapes: R samples, S seeds, A arms.

Only `scipy.special` is used: `scipy.stats` would add a second to every command.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
SEED_COUNTS = np.array([*range(2, 21), 25, 30, 40, 50, 60, 80, 100, 150, 200, 300, 500, 1000])
ROUNDING = 5e-7
"""Four float32 values that are added or subtracted can be off by about half this share of the largest."""


@dataclass(frozen=True)
class Estimates:
    """Arrays [R]. NaN stands where the seeds can't give a figure."""

    n: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    error: np.ndarray
    """The standard error."""
    margin: np.ndarray
    """Half the width of the 95% interval."""
    tied: np.ndarray
    """Several seeds, all with the same value. Such a sample gets no p-value."""
    p: np.ndarray
    """Two-sided, against a mean of zero."""


def resolution(values: np.ndarray) -> float:
    """The step of a coarse metric [A, S], such as one test item of an accuracy. Zero for any other.

    A metric counts as coarse when different seeds hit the same value, and some arm varies with the seed.
    """
    present = np.isfinite(values)
    if not present.any():
        return 0.0
    varies = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1) > ROUNDING * magnitude(values)
    order = np.argsort(values[present])
    ranked, seeds = values[present][order], np.nonzero(present)[1][order]
    gaps = np.diff(ranked)
    apart = gaps > ROUNDING * np.abs(ranked[1:])
    repeats = ~apart & (np.diff(seeds) != 0)
    return float(gaps[apart].min()) if varies.any() and repeats.any() and apart.any() else 0.0


def magnitude(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(np.abs(values), axis=-1, initial=0.0)


def estimate(samples: np.ndarray, step: np.ndarray | float, size: np.ndarray) -> Estimates:
    """The mean of each sample [R, S], its interval and its p-value.

    `step` is the metric's resolution. `size` [R] is the largest value that went into a sample, which bounds
    its rounding error.
    """
    n = np.isfinite(samples).sum(axis=1)
    freedom = np.where(n > 1, n - 1, np.nan)
    span = np.fmax.reduce(samples, axis=1, initial=-np.inf) - np.fmin.reduce(samples, axis=1, initial=np.inf)
    tied = (n > 1) & (span <= np.maximum(ROUNDING * size, step / 4))
    with np.errstate(all="ignore"):
        mean = np.nansum(samples, axis=1) / n
        mean[tied & (np.abs(mean) <= ROUNDING * size)] = 0
        squares = np.where(tied, 0, np.nansum((samples - mean[:, None]) ** 2, axis=1))
        # Seeds that land within one step of each other hide noise that is finer than the step.
        hidden = np.where(span < 1.25 * step, np.square(step), 0)
        error = np.sqrt((squares + hidden) / freedom / n)
        error[(error == 0) | np.isinf(error)] = np.nan
        p = np.where(tied, np.nan, 2 * stdtr(freedom, -np.abs(mean) / error))
    degrees, place = np.unique(freedom, return_inverse=True)
    margin = stdtrit(degrees, 1 - ALPHA / 2)[place] * error
    return Estimates(n, mean, np.sqrt(squares / freedom), error, margin, tied, p)


def adjust(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjusted p-values [R], over the rows that have one."""
    tested = np.flatnonzero(np.isfinite(p))
    order = tested[np.argsort(p[tested])]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def seeds_needed(estimates: Estimates, adjusted: np.ndarray) -> np.ndarray:
    """How many seeds in all would find each difference four times in five, were it as large as it looks.

    The bar is the one that the table's next discovery has to clear. Infinite above `SEED_COUNTS`.
    """
    tests = max(np.isfinite(adjusted).sum(), 1)
    alpha = ALPHA * min((np.sum(adjusted <= ALPHA) + 1) / tests, 1)
    counts = SEED_COUNTS
    detectable = (stdtrit(counts - 1, 1 - alpha / 2) + stdtrit(counts - 1, POWER)) / np.sqrt(counts)
    with np.errstate(all="ignore"):
        effect = np.abs(estimates.mean) / (estimates.error * np.sqrt(estimates.n))
    needed = np.append(counts, np.inf)[np.searchsorted(-detectable, -effect)]
    return np.where(adjusted > ALPHA, np.maximum(needed, estimates.n + 1), np.nan)

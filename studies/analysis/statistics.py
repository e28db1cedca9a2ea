"""Student's t over seeds, with the care that ties need.

A sample has one value for each seed, and NaN where a seed is missing. For a comparison the values are paired
differences. Shapes: R samples, S seeds, A arms.

Only `scipy.special` is used: `scipy.stats` would add a second to every command.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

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
    variance: np.ndarray
    """Of the mean."""
    tied: np.ndarray
    """Several seeds, all with the same value."""

    @cached_property
    def error(self) -> np.ndarray:
        """The standard error."""
        return np.sqrt(np.where((self.variance > 0) & (self.variance < np.inf), self.variance, np.nan))

    @cached_property
    def margin(self) -> np.ndarray:
        """Half the width of the 95% interval."""
        return critical(self.n - 1.0, ALPHA) * self.error


def critical(freedom: np.ndarray, alpha: np.ndarray | float) -> np.ndarray:
    """The t that a two-sided test at this level needs. It is slow to find, so equal cases are found once."""
    cases, place = np.unique(np.nan_to_num(freedom) + 1j * alpha, return_inverse=True)
    return -stdtrit(cases.real, cases.imag / 2)[place]


def moments(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean and variance along the last axis."""
    present = np.isfinite(samples)
    n = present.sum(axis=-1)
    with np.errstate(all="ignore"):
        mean = np.where(present, samples, 0).sum(axis=-1) / n
        squares = (np.where(present, samples - mean[..., None], 0) ** 2).sum(axis=-1)
        return n, mean, squares / np.where(n > 1, n - 1, np.nan)


def share_of_variance(n: np.ndarray, folds: int | None) -> np.ndarray:
    """How much of one value's variance a mean of `n` has. Folds overlap: Nadeau and Bengio (2003)."""
    return 1 / np.maximum(n, 1) + (1 / (folds - 1) if folds else 0)


def span(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, axis=-1, initial=-np.inf) - np.fmin.reduce(values, axis=-1, initial=np.inf)


def is_steady(values: np.ndarray) -> np.ndarray:
    """Whether all values along the last axis are one, but for rounding."""
    return span(values) <= ROUNDING * magnitude(values)


def resolution(values: np.ndarray) -> float:
    """The step of a coarse metric [A, S], such as one test item of an accuracy. Zero for any other.

    A metric counts as coarse when different seeds hit the same value, and some arm varies with the seed.
    """
    present = np.isfinite(values)
    order = np.argsort(values[present])
    ranked, seeds = values[present][order], np.nonzero(present)[1][order]
    gaps = np.diff(ranked)
    apart = gaps > ROUNDING * np.abs(ranked[1:])
    repeats = ~apart & (np.diff(seeds) != 0)
    return float(gaps[apart].min()) if repeats.any() and apart.any() and not is_steady(values).all() else 0.0


def magnitude(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(np.abs(values), axis=-1, initial=0.0)


def estimate(
    samples: np.ndarray, step: np.ndarray | float, size: np.ndarray, folds: int | None = None
) -> Estimates:
    """The mean of each sample [R, S], from its own seeds alone.

    `step` is the metric's resolution. `size` [R] is the largest value that went into a sample, which bounds
    its rounding error.
    """
    n, mean, variance = moments(samples)
    extent = span(samples)
    tied = (n > 1) & (extent <= np.maximum(ROUNDING * size, step / 4))
    mean[tied & (np.abs(mean) <= ROUNDING * size)] = 0
    variance[tied] = 0
    # Seeds that land within one step of each other hide noise that is finer than the step.
    hidden = np.where(extent < 1.25 * step, np.square(step), 0) / np.maximum(n - 1, 1)
    return Estimates(n, mean, np.sqrt(variance), (variance + hidden) * share_of_variance(n, folds), tied)


def adjust(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjusted p-values along the last axis, over the rows that have one."""
    order, tests = np.argsort(p, axis=-1), np.isfinite(p).sum(axis=-1, keepdims=True)
    scaled = np.take_along_axis(p, order, axis=-1) * tests / np.arange(1, p.shape[-1] + 1)
    adjusted = np.empty_like(p)
    np.put_along_axis(adjusted, order, np.fmin.accumulate(scaled[..., ::-1], axis=-1)[..., ::-1], axis=-1)
    return adjusted


def seeds_needed(effect: np.ndarray, borrowed: float, alpha: float, folds: int | None) -> np.ndarray:
    """How many seeds would find each difference [R] four times in five, were it as large as it looks.

    `effect` is in standard deviations, and `borrowed` the degrees of freedom from the other arms. Infinite
    above `SEED_COUNTS`.
    """
    counts = SEED_COUNTS * (folds or 1)
    freedom = counts - 1 + borrowed
    detectable = (stdtrit(freedom, POWER) - stdtrit(freedom, alpha / 2)) * np.sqrt(
        share_of_variance(counts, folds)
    )
    return np.append(SEED_COUNTS, np.inf)[np.searchsorted(-detectable, -effect)]

"""What a row's own runs say of a weighted sum of arms, paired by seed or not.

Shapes: M metrics, R rows, G groups that a row averages, K arms in a group, S seeds. Both functions take
values [M, R, G, K, S], weights [R, 1, K] and each metric's resolution [M, 1].
"""

from typing import NamedTuple

import numpy as np

from studies.analysis import statistics


class Sample(NamedTuple):
    n: np.ndarray
    mean: np.ndarray
    tied: np.ndarray
    variance: np.ndarray
    """Of the mean."""
    freedom: np.ndarray
    used: np.ndarray
    """[M, R, G]: the groups that went into it."""
    differences: np.ndarray
    """[M, R, G]: each group's own mean."""
    scales: np.ndarray
    """[M, R, G, K]: how much of each arm's variance goes into that of the mean."""
    gaps: np.ndarray
    """Like the values, but with one arm where they are paired."""


def paired(values: np.ndarray, weights: np.ndarray, steps: np.ndarray, folds: int | None) -> Sample:
    sums = (values * weights[..., None]).sum(axis=3)  # [M, R, G, S]
    used = _usable(np.isfinite(sums))
    groups = used.sum(axis=2)
    by_seed = np.where(used[..., None], sums, 0).sum(axis=2) / groups[..., None]
    step = steps * np.abs(weights).min(axis=(1, 2)) / np.maximum(groups, 1)
    size = statistics.magnitude(np.where(used[..., None, None], values, 0).reshape(*groups.shape, -1))
    found = statistics.estimate(by_seed, step, size, folds)
    scales = _shares(used, weights) ** 2 * statistics.share_of_variance(found.n, folds)[..., None, None]
    differences, gaps = statistics.moments(sums)[1], np.isnan(by_seed)[:, :, None, None]
    return Sample(
        found.n, found.mean, found.tied, found.variance, found.n - 1.0, used, differences, scales, gaps
    )


def unpaired(values: np.ndarray, weights: np.ndarray, steps: np.ndarray, folds: int | None) -> Sample:
    """Welch's variance, with Satterthwaite's degrees of freedom. `n` is that of the smallest arm."""
    counts, means, variances = statistics.moments(values)  # [M, R, G, K]
    used = np.asarray((counts > 0).all(axis=3))
    shares, has_any = _shares(used, weights), np.asarray(used.any(axis=2))
    n = np.where(used[..., None], counts, counts.max()).min(axis=(2, 3)) * has_any
    mean = np.where(has_any, np.nansum(shares * means, axis=(2, 3)), np.nan)
    scales = shares**2 * statistics.share_of_variance(counts, folds)
    parts = np.where(scales > 0, scales * np.maximum(variances, steps[..., None, None] ** 2 / counts), 0)
    variance = parts.sum(axis=(2, 3))
    freedom = np.fmax(variance**2 / np.nansum(parts**2 / (counts - 1), axis=(2, 3)), n - 1)
    differences = (means * weights).sum(axis=3)
    return Sample(
        n, mean, np.zeros_like(has_any), variance, freedom, used, differences, scales, np.isnan(values)
    )


def _shares(used: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.where(used[..., None], weights / used.sum(axis=2)[..., None, None], 0)


def _usable(present: np.ndarray) -> np.ndarray:
    """Which groups [M, R, G] to average, given where they have values [M, R, G, S].

    Every seed must average the same groups, so a gap costs either its seed or its group: whichever keeps
    more of the runs.
    """
    alive = np.asarray(present.any(axis=3))
    if alive.shape[2] == 1:
        return alive
    seeds = np.asarray(present.any(axis=2))
    whole_seeds = (present | ~alive[..., None]).all(axis=2) & seeds
    whole_groups = (present | ~seeds[:, :, None]).all(axis=3) & alive
    by_group = whole_groups.sum(axis=2) * seeds.sum(axis=2) > whole_seeds.sum(axis=2) * alive.sum(axis=2)
    return np.where(by_group[..., None], whole_groups, alive)

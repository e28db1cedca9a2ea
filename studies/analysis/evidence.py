"""The moderated t-test of weighted sums of arms, for many metrics at once.

A row's own variance between seeds is averaged with the prior from `noise`, each weighted by its degrees of
freedom (Smyth 2004). As in Phipson et al. (2016), an outlier gets less of the prior.

Shapes: M metrics, R rows, G groups that a row averages, K arms in a group, S seeds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from studies.analysis import statistics, stopping
from studies.analysis.noise import Noise
from studies.analysis.scores import Scores

PRIOR_FREEDOM = 8
"""The most that the prior counts for, however large its pool: arms do differ in noise."""
SUSPECT = 0.15
"""Below this p-value for being noisier than the others, an arm's share of the prior falls with it."""
MOST_VALUES = 2_000_000
"""At once, which bounds the memory."""


class Figures(NamedTuple):
    """Arrays [M, R]: what the runs say, before the rows are weighed together."""

    applies: np.ndarray
    alike: np.ndarray
    """The metric measures the same thing in the arms that are compared."""
    n: np.ndarray
    planned: np.ndarray
    """Seeds that all its arms are to have."""
    failed: np.ndarray
    diverged: np.ndarray
    missing: np.ndarray
    groups: np.ndarray
    groups_used: np.ndarray
    lost_above: np.ndarray
    """An arm with a positive weight has a seed that ended without a value."""
    lost_below: np.ndarray
    mean: np.ndarray
    tied: np.ndarray
    exact: np.ndarray
    """None of its arms changes with the seed."""
    variance: np.ndarray
    """Of the mean, from the row's own seeds."""
    freedom: np.ndarray
    prior: np.ndarray
    """Of the mean, from the pool."""
    pool_freedom: np.ndarray
    tail: np.ndarray


class Test(NamedTuple):
    """Arrays [M, R], with NaN where there is no test."""

    error: np.ndarray
    freedom: np.ndarray
    p: np.ndarray
    """Two-sided, and allowing for every look."""


def measure(scores: Scores, metrics: Sequence[str], arms: np.ndarray, weights: np.ndarray) -> Figures:
    """`arms` are places [R, G, K], or [M, R, G, K] where they differ by metric. `weights` are [R, K]."""
    arms = np.broadcast_to(arms, (len(metrics), *arms.shape[-3:]))
    most = max(MOST_VALUES // (max(arms[0].size, len(scores.planned)) * scores.planned.shape[1]), 1)
    parts = [
        _measure(scores, metrics[start : start + most], arms[start : start + most], weights)
        for start in range(0, len(metrics), most)
    ]
    return joined(parts, axis=0)


def joined(parts: Sequence[Figures], axis: int) -> Figures:
    if len(parts) == 1:
        return parts[0]
    return Figures(*(np.concatenate(arrays, axis) for arrays in zip(*parts, strict=True)))


def moderate(figures: Figures, looks: Sequence[int], across_metrics: bool = True) -> Test:
    """`across_metrics` says that a row has the same arms for each metric."""
    own, tail = figures.freedom, figures.tail
    # Where some arm is clearly noisier, the others are less likely to be alike.
    most = (
        np.where(tail.min(axis=-1, keepdims=True) * tail.shape[-1] < statistics.ALPHA, 0.5, 1) * PRIOR_FREEDOM
    )
    if across_metrics:
        # Three seeds of a noisy arm can agree by chance on one metric, but hardly on all.
        tail = np.minimum(tail, tail.shape[-2] * tail.min(axis=-2, keepdims=True))
    # Two seeds, or a pool of three arms, would too seldom show that an arm is noisy.
    borrowed = np.clip(figures.pool_freedom - 2 * own, 0, np.where(own < 2, 1, most))
    borrowed = borrowed * np.minimum(tail / SUSPECT, 1)
    variance = (borrowed * figures.prior + own * figures.variance) / (borrowed + own)
    # Up to three seeds can't show that a row is quieter than the pool.
    error = np.sqrt(np.maximum(variance, figures.prior * np.minimum(2 / own, 1)))
    error[~(error > 0) | np.isinf(error) | figures.exact | ~figures.alike] = np.nan
    p = 2 * stdtr(own + borrowed, -np.abs(figures.mean) / error)
    return Test(error, own + borrowed, stopping.repeated(p, looks))


@np.errstate(all="ignore")
def _measure(scores: Scores, metrics: Sequence[str], arms: np.ndarray, weights: np.ndarray) -> Figures:
    paired, folds = scores.manifest.paired, scores.manifest.folds
    at = np.array([scores.metric_place[metric] for metric in metrics])
    cells = at[:, None, None, None], arms
    planned = scores.planned[arms]  # [M, R, G, K, S]
    # Only the seeds that all were given count, or the arms that stopped early would drop out of a mean.
    wanted = planned.all(axis=(2, 3)) if paired else planned.any(axis=(2, 3))
    values = np.where(wanted[:, :, None, None], scores.values[cells], np.nan)
    measures = np.stack([scores.measures(metric) for metric in metrics])[
        np.arange(len(at))[:, None, None, None], arms
    ]
    applies = scores.applicable[cells].all(axis=3)  # [M, R, G]
    alike = applies & (measures == measures[..., :1]).all(axis=3)
    signed = weights[:, None, :]
    sums = np.where(alike[..., None], (values * signed[..., None]).sum(axis=3), np.nan)  # [M, R, G, S]
    counts, means, variances = statistics.moments(values)  # [M, R, G, K]
    used = _usable(np.isfinite(sums)) if paired else alike & (counts > 0).all(axis=3)
    groups = used.sum(axis=2)
    shares = np.where(used[..., None], signed / groups[..., None, None], 0)  # [M, R, G, K]
    step = scores.steps[at][:, None] * np.abs(weights).min(axis=1) / np.maximum(groups, 1)
    size = statistics.magnitude(np.where(used[..., None, None], values, 0).reshape(*groups.shape, -1))
    is_steady = (~used[..., None] | scores.steady[cells]).all(axis=(2, 3))

    if paired:
        samples = np.where(used[..., None], sums, 0).sum(axis=2) / groups[..., None]
        found = statistics.estimate(samples, step, size, folds)
        n, mean, tied, variance, freedom = found.n, found.mean, found.tied, found.variance, found.n - 1.0
        scales = shares**2 * statistics.share_of_variance(n, folds)[..., None, None]
        absent = wanted & np.isnan(samples)
        ended = [
            (absent & kind[arms].any(axis=(2, 3))).sum(axis=2) for kind in (scores.failed, scores.diverged)
        ]
        missing = absent.sum(axis=2) - ended[0]
    else:
        n = np.where(used[..., None], counts, counts.max()).min(axis=(2, 3)) * (groups > 0)
        mean = np.where(groups > 0, np.nansum(shares * means, axis=(2, 3)), np.nan)
        scales = np.where(shares != 0, shares**2 / counts, 0)
        variance, freedom = _welch(scales, variances, counts, scores.steps[at][:, None, None, None])
        absent, tied = planned & np.isnan(values), is_steady & (n > 1)
        ended = [(absent & kind[arms]).sum(axis=(2, 3, 4)) for kind in (scores.failed, scores.diverged)]
        missing = absent.sum(axis=(2, 3, 4)) - ended[0]

    margins = np.array([scores.margin(metric) or 0 for metric in metrics])[:, None, None]
    differences = statistics.moments(sums)[1] if paired else (means * signed).sum(axis=3)
    differences = np.abs(differences) / np.abs(weights).max(axis=1)[:, None]
    prior, pool_freedom, tail = _priors(scores, metrics, arms, np.fmax(differences, margins))
    lost = scores.lost[cells] & alike[..., None]
    return Figures(
        applies=applies.any(axis=2),
        alike=alike.any(axis=2),
        n=n,
        planned=wanted.sum(axis=2),
        failed=ended[0] - ended[1],
        diverged=ended[1],
        missing=missing * alike.any(axis=2),
        groups=applies.sum(axis=2),
        groups_used=groups,
        lost_above=(lost & (signed > 0)).any(axis=(2, 3)),
        lost_below=(lost & (signed < 0)).any(axis=(2, 3)),
        mean=mean,
        tied=tied,
        exact=tied & is_steady & (step == 0),
        variance=variance,
        freedom=np.where(n > 1, freedom, np.nan),
        prior=np.where(prior > np.square(statistics.ROUNDING * size)[..., None, None], scales * prior, 0).sum(
            (2, 3)
        ),
        pool_freedom=np.where(used[..., None], pool_freedom, np.inf).min(axis=(2, 3)),
        tail=np.where(used[..., None], tail, 1).min(axis=(2, 3))
        * np.maximum(groups * weights.shape[1] / 2, 1),
    )


def _priors(
    scores: Scores, metrics: Sequence[str], arms: np.ndarray, differences: np.ndarray
) -> list[np.ndarray]:
    """The parts of a `Prior`, as [M, R, G, K]. Each metric's arms are cohorts of their own."""
    values = np.concatenate([scores.of(metric) for metric in metrics])
    count = len(scores.planned)
    kinds = np.stack([scores.measures(metric) * count + scores.cohorts for metric in metrics])
    _, cohorts = np.unique(kinds + np.arange(len(metrics))[:, None] * count**2, return_inverse=True)
    places = arms + np.arange(len(metrics))[:, None, None, None] * count
    noise = Noise(values, cohorts.ravel(), scores.manifest.paired)
    return [
        part.reshape(arms.shape)
        for part in noise.prior(places.reshape(-1, arms.shape[3]), differences.ravel())
    ]


def _welch(
    scales: np.ndarray, variances: np.ndarray, counts: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The variance of a sum of independent means, with Satterthwaite's degrees of freedom."""
    parts = np.where(scales > 0, scales * np.maximum(variances, step**2 / counts), 0)
    variance = parts.sum(axis=(2, 3))
    fewest = np.where(scales > 0, counts - 1, np.inf).min(axis=(2, 3))
    return variance, np.fmax(variance**2 / np.nansum(parts**2 / (counts - 1), axis=(2, 3)), fewest)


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

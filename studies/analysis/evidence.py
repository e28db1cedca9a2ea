"""The moderated t-test of weighted sums of arms, for many metrics at once.

A row's own variance between seeds is averaged with the prior from `noise`, each weighted by its degrees of
freedom (Smyth 2004). As in Phipson et al. (2016), an outlier gets less of the prior.

Shapes: M metrics, R rows, G groups that a row averages, K arms in a group, S seeds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from studies.analysis import samples, statistics, stopping
from studies.analysis.noise import NoisePool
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


@np.errstate(all="ignore")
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
    paired, signed = scores.manifest.paired, weights[:, None, :]
    at = np.array([scores.metric_place[metric] for metric in metrics])
    cells = at[:, None, None, None], arms
    planned = scores.planned[arms]  # [M, R, G, K, S]
    if paired:
        # Only the seeds that all were given count, or the arms that stopped early would drop out of a mean.
        planned = planned.all(axis=(2, 3), keepdims=True)
    values = np.where(planned, scores.values[cells], np.nan)
    measures = np.stack([scores.measures(metric)[own] for metric, own in zip(metrics, arms, strict=True)])
    applies = scores.applicable[cells].all(axis=3)  # [M, R, G]
    alike = applies & (measures == measures[..., :1]).all(axis=3)
    values[~alike] = np.nan
    own = (samples.paired if paired else samples.unpaired)(
        values, signed, scores.steps[at][:, None], scores.manifest.folds
    )

    # A paired seed is absent once, whichever arms lack it.
    within = (2, 3) if paired else ()
    absent = planned & own.gaps & alike.any(axis=2)[..., None, None, None]
    failed, diverged = (
        (absent & kind[arms].any(axis=within, keepdims=True)).sum(axis=(2, 3, 4))
        for kind in (scores.failed, scores.diverged)
    )
    margins = np.array([scores.margin(metric) or 0 for metric in metrics])[:, None, None]
    differences = np.fmax(np.abs(own.differences) / np.abs(weights).max(axis=1)[:, None], margins)
    prior, pool_freedom, tail = _priors(scores, metrics, arms, differences)
    used, lost = own.used[..., None], scores.lost[cells] & alike[..., None]
    is_steady = (own.n > 1) & (~used | scores.steady[cells]).all(axis=(2, 3))
    is_noise = prior > np.square(statistics.ROUNDING * statistics.magnitude(values))
    pairs = np.maximum(own.used.sum(axis=2) * weights.shape[1] / 2, 1)
    return Figures(
        applies=applies.any(axis=2),
        alike=alike.any(axis=2),
        n=own.n,
        planned=planned.sum(axis=4).min(axis=(2, 3)),
        failed=failed - diverged,
        diverged=diverged,
        missing=absent.sum(axis=(2, 3, 4)) - failed,
        groups=applies.sum(axis=2),
        groups_used=own.used.sum(axis=2),
        lost_above=(lost & (signed > 0)).any(axis=(2, 3)),
        lost_below=(lost & (signed < 0)).any(axis=(2, 3)),
        mean=own.mean,
        tied=own.tied | is_steady,
        exact=is_steady & (scores.steps[at] == 0)[:, None],
        variance=own.variance,
        freedom=np.where(own.n > 1, own.freedom, np.nan),
        prior=np.where(is_noise, own.scales * prior, 0).sum(axis=(2, 3)),
        pool_freedom=np.where(used, pool_freedom, np.inf).min(axis=(2, 3)),
        tail=np.where(used, tail, 1).min(axis=(2, 3)) * pairs,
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
    noise = NoisePool(values, cohorts.ravel(), scores.manifest.paired)
    return [
        part.reshape(arms.shape)
        for part in noise.prior(places.reshape(-1, arms.shape[3]), differences.ravel())
    ]

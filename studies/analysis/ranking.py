"""Which arms are the best, and their ranks. A merit is a mean with the sign that makes more better.

Shapes: M metrics, A arms, G problems.
"""

import numpy as np

from studies.analysis import diagnosis, evidence, statistics
from studies.analysis.scores import Scores


def mean_ranks(merits: np.ndarray) -> np.ndarray:
    """[M, A] from [M, A, G]. The highest merit has rank 1, and equal ones share theirs."""
    ranks = np.full(merits.shape, np.nan)
    for metric, problem in np.ndindex(len(merits), merits.shape[2]):
        own = -merits[metric, :, problem]
        ordered = np.sort(own)
        between = np.searchsorted(ordered, own, "left") + np.searchsorted(ordered, own, "right")
        ranks[metric, :, problem] = np.where(np.isnan(own), np.nan, (between + 1) / 2)
    return ranks.mean(axis=2)


def among_the_best(
    scores: Scores, metrics: list[str], arms: np.ndarray, merits: np.ndarray, margins: np.ndarray
) -> np.ndarray:
    """The best of the arms [A, G], and each that a test can't tell from it. A dead heat wins nothing.

    `merits` [M, A] are NaN for those that don't compete, and `margins` are their own intervals' half widths.
    """
    rivals = np.isfinite(merits) & (statistics.span(merits) > 0)[:, None]
    if not rivals.any() or diagnosis.ignores_the_seed(scores):
        return np.zeros_like(rivals)
    best = np.where(rivals, merits, -np.inf).argmax(axis=1)
    pairs = np.stack(np.broadcast_arrays(arms, arms[best][:, None]), axis=3)
    behind = evidence.measure(scores, metrics, pairs, np.tile([1.0, -1.0], (len(arms), 1)))
    tests = evidence.moderate(behind, scores.manifest.looks, across_metrics=False).p
    tests[~rivals | (np.arange(len(arms)) == best[:, None])] = np.nan
    # Equal differences may allow no test, but the arms' own intervals may still lie apart.
    margins = np.nan_to_num(margins)
    reach = margins + np.take_along_axis(margins, best[:, None], axis=1)
    apart = np.isnan(tests) & behind.tied & (np.abs(behind.mean) > reach)
    return rivals & ~apart & ~(statistics.adjust(tests) <= statistics.ALPHA)

"""Weighs a table's rows together: which are significant, which equivalent, and which more seeds could settle.

Arrays are [M, R] for M metrics and R rows. Any axes before those are separate tables.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from studies.analysis import evidence, statistics, stopping
from studies.analysis.evidence import Figures
from studies.analysis.statistics import ALPHA

FEWEST = 3
"""A row that allows no test gets so many seeds: two of an accuracy are often equal by chance."""
WITNESSES = 6
"""The degrees of freedom that a pool needs before an arm may stop at up to `FEWEST` seeds."""


class Decisions(NamedTuple):
    se: np.ndarray
    df: np.ndarray
    p: np.ndarray
    p_adjusted: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    flattered: np.ndarray
    """The side that is ahead has lost seeds, which may be all that put it there. Such a row gets no test."""
    significant: np.ndarray
    equivalent: np.ndarray
    open: np.ndarray
    """More seeds are allowed, and could settle it."""
    bar: np.ndarray
    """The level, at one look, that the table's next finding has to clear."""


@np.errstate(all="ignore")
def decide(
    figures: Figures, signs: np.ndarray, margins: np.ndarray, looks: Sequence[int], folds: int | None
) -> Decisions:
    """`signs` [M, 1] make more better, or are 0. `margins` [M, 1] are NaN where there is none."""
    mean, gain = figures.mean, figures.mean * signs
    flattered = (figures.lost_above & (gain >= 0)) | (figures.lost_below & (gain <= 0))
    test, most = evidence.moderate(figures, looks), np.array(max(looks, default=0) * (folds or 1))
    # An arm can stall thrice by chance. Another seed is cheap, unless many arms show that none stalls.
    is_premature = (figures.n <= FEWEST) & (figures.pool_freedom < WITNESSES) & (figures.n < most)
    is_premature &= np.isfinite(test.p) & ~flattered
    untested = flattered | is_premature | np.isnan(test.error)
    error, freedom, p = (np.where(untested, np.nan, part) for part in test)
    adjusted = statistics.adjust(p.reshape(*p.shape[:-2], -1)).reshape(p.shape)
    significant = adjusted <= ALPHA
    tests, found = (rows.sum(axis=(-2, -1), keepdims=True) for rows in (np.isfinite(p), significant))
    shown, strict, bar = (
        stopping.nominal(ALPHA * np.minimum(count / np.maximum(tests, 1), 1), looks)
        for count in (np.maximum(found, 1), 1, found + 1)
    )
    # At Benjamini and Yekutieli's (2005) level, an interval leaves out zero just where its row is found.
    half = statistics.critical(freedom, shown) * error
    equivalent = np.zeros_like(significant)
    if has_margins := np.isfinite(margins).any():
        # Many real differences make those intervals narrow, so equivalence takes Bonferroni's.
        wide = statistics.critical(freedom, strict) * error
        equivalent = (np.abs(mean) + wide <= margins) & ~figures.lost_above & ~figures.lost_below
        half = np.where(np.isfinite(margins) & ~significant, wide, half)

    is_open = np.zeros_like(significant)
    if looks:
        share = statistics.share_of_variance(most, folds) / statistics.share_of_variance(figures.n, folds)
        last_error, last_freedom = error * np.sqrt(share), np.round(freedom - figures.freedom) + most - 1
        now = mean, error, freedom, share
        hope = 1 - stopping.chance_within(*now, statistics.critical(last_freedom, bar) * last_error)
        if has_margins:
            reach = margins - statistics.critical(last_freedom, strict) * last_error
            hope = np.fmax(hope, stopping.chance_within(*now, reach))
        is_early = is_premature | (untested & (figures.n > 0) & (figures.n < FEWEST * (folds or 1)))
        is_open = (is_early | (~significant & ~equivalent & (hope >= stopping.HOPE))) & (
            figures.planned < most
        )
    return Decisions(
        error,
        freedom,
        p,
        adjusted,
        mean - half,
        mean + half,
        flattered,
        significant,
        equivalent,
        is_open,
        bar,
    )

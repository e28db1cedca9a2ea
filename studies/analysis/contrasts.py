"""Every question is a contrast: a weighted sum of arms, taken within each seed and tested across seeds.

Shapes: M metrics, R rows, G groups that are averaged, K arms in a group.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from core.workload import Direction
from studies.analysis import evidence, statistics, stopping
from studies.analysis.answer import Row
from studies.analysis.evidence import Figures, Test
from studies.analysis.scores import Scores
from studies.analysis.statistics import ALPHA

COLUMNS = {
    "metric": "string",
    "n": "int64",
    "delta": "double",
    "ci_low": "double",
    "ci_high": "double",
    "p_adjusted": "double",
    "significant": "bool",
    "verdict": "string",
    "reason": "string",
    "seeds_needed": "int64",
    "p": "double",
    "failed": "int64",
    "missing": "int64",
    "diverged": "int64",
    "se": "double",
    "df": "double",
}
SURVIVORS = "it rests on the seeds that survived"
FEWEST = 3
"""A row that allows no test gets so many seeds: two of an accuracy are often equal by chance."""


@dataclass(frozen=True)
class Contrast:
    labels: Row
    """The columns that name its rows."""
    groups: Sequence[Sequence[int]]
    """[G, K] places of arms. Each group makes the same comparison with the other settings held fixed."""
    weights: Sequence[float] = (1, -1)


def judge(scores: Scores, contrasts: Sequence[Contrast], metrics: Sequence[str]) -> list[Row]:
    """One row for each metric and each contrast that it applies to, adjusted as one family.

    Beside `COLUMNS`, a row has its `contrast`, and `open`: whether more seeds could still settle it.
    """
    if not contrasts or not metrics:
        return []
    batches = [list(batch) for _, batch in groupby(contrasts, lambda c: (len(c.groups), len(c.weights)))]
    parts = [
        evidence.measure(
            scores, metrics, np.array([c.groups for c in batch]), np.array([c.weights for c in batch], float)
        )
        for batch in batches
    ]
    figures = evidence.joined(parts, axis=1)
    directions = [scores.direction(metric) for metric in metrics]
    flattered = _is_flattered(figures, directions)
    test = evidence.moderate(figures, scores.manifest.looks)
    test = Test(*(np.where(flattered | np.isnan(test.error), np.nan, part) for part in test))
    margins = np.array([[scores.margin(metric) or np.nan] for metric in metrics])
    columns = _decide(scores, figures, test, margins) | {"flattered": flattered, "df": test.freedom}
    kept = {key: getattr(figures, key) for key in ("n", "failed", "diverged", "missing", *_FOR_THE_VERDICT)}
    places = np.argwhere(figures.applies).tolist()
    rows = records({key: array[figures.applies] for key, array in (columns | kept).items()})
    for row, (metric, contrast) in zip(rows, places, strict=True):
        row |= {**contrasts[contrast].labels, "metric": metrics[metric], "contrast": contrasts[contrast]}
        row["seeds_needed"] = row["seeds_needed"] and int(row["seeds_needed"])
        row["verdict"], reason = _verdict(scores, row, directions[metric])
        some = f"over {row['groups_used']} of {row['groups']} settings" * (
            0 < row["groups_used"] < row["groups"]
        )
        row["reason"] = "; ".join(filter(None, [reason, some])) or None
    return rows


_FOR_THE_VERDICT = ("alike", "tied", "exact", "groups", "groups_used")


def records(columns: dict[str, np.ndarray]) -> list[Row]:
    """Rows of plain Python values, with None for NaN."""
    lists = (
        [value if math.isfinite(value) else None for value in array.tolist()]
        if array.dtype == float
        else array.tolist()
        for array in columns.values()
    )
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _is_flattered(figures: Figures, directions: Sequence[Direction | None]) -> np.ndarray:
    """Whether the side that is ahead has lost seeds. Losing them can only have made it look better."""
    signs = np.array([[{"max": 1, "min": -1, None: 0}[direction]] for direction in directions])
    gain = figures.mean * signs
    return (figures.lost_above & (gain >= 0)) | (figures.lost_below & (gain <= 0))


def _decide(scores: Scores, figures: Figures, test: Test, margins: np.ndarray) -> dict[str, np.ndarray]:
    looks, folds = scores.manifest.looks, scores.manifest.folds
    adjusted = statistics.adjust(test.p.ravel()).reshape(test.p.shape)
    significant = adjusted <= ALPHA
    tests, found = max(int(np.isfinite(adjusted).sum()), 1), int(significant.sum())
    # At Benjamini and Yekutieli's (2005) level, an interval leaves out zero just where its row is found.
    shown, strict, coming = (
        stopping.nominal(ALPHA * min(max(count, 1) / tests, 1), looks) for count in (found, 1, found + 1)
    )
    half = statistics.critical(test.freedom, shown) * test.error
    equivalent = np.zeros_like(significant)
    if has_margins := np.isfinite(margins).any():
        # Many real differences make those intervals narrow, so equivalence takes Bonferroni's.
        wide = statistics.critical(test.freedom, strict) * test.error
        equivalent = (np.abs(figures.mean) + wide <= margins) & ~figures.lost_above & ~figures.lost_below
        half = np.where(np.isfinite(margins) & ~significant, wide, half)

    unresolved = (adjusted > ALPHA) & ~equivalent
    share = statistics.share_of_variance(figures.n, folds)
    borrowed = test.freedom - figures.freedom
    usual = float(borrowed[unresolved].mean()) if unresolved.any() else 0.0
    needed = statistics.seeds_needed(np.abs(figures.mean) / test.error * np.sqrt(share), usual, coming, folds)
    needed = np.maximum(needed, figures.n // (folds or 1) + 1)

    is_open = np.zeros_like(significant)
    if looks:
        most = np.array(looks[-1] * (folds or 1))
        done = statistics.share_of_variance(most, folds) / share
        last_error, last_freedom = test.error * np.sqrt(done), np.round(borrowed) + most - 1
        at_last = figures.mean, test.error, test.freedom, done
        hope = 1 - stopping.chance_within(*at_last, statistics.critical(last_freedom, coming) * last_error)
        if has_margins:
            reach = margins - statistics.critical(last_freedom, strict) * last_error
            hope = np.fmax(hope, stopping.chance_within(*at_last, reach))
        is_early = (figures.n > 0) & (figures.n < FEWEST * (folds or 1))
        is_open = (unresolved & (hope >= stopping.HOPE)) | (np.isnan(test.p) & is_early)
        is_open &= figures.planned < most
    return {
        "delta": figures.mean,
        "ci_low": figures.mean - half,
        "ci_high": figures.mean + half,
        "se": test.error,
        "p": test.p,
        "p_adjusted": adjusted,
        "significant": significant,
        "equivalent": equivalent,
        "seeds_needed": np.where(unresolved, needed, np.nan),
        "open": is_open,
    }


def _verdict(scores: Scores, row: Row, direction: Direction | None) -> tuple[str, str | None]:
    if not row["alike"]:
        return "no verdict", "not the same measure"
    if row["flattered"]:
        return "no verdict", SURVIVORS
    if row["n"] < 2:
        return "no verdict", f"one {scores.unit}" if row["n"] else "no seed in common"
    if row["exact"]:
        return "exact", "the seed changes nothing"
    if row["equivalent"]:
        return "equivalent", None
    if row["significant"] and direction is None:
        return "higher" if row["delta"] > 0 else "lower", None
    if row["significant"]:
        return "better" if (row["delta"] > 0) == (direction == "max") else "worse", None
    if row["open"]:
        return "unresolved", "more seeds to come"
    if row["tied"] and (row["delta"] == 0 or row["p"] is None):
        return "unresolved", f"{'same difference' if row['delta'] else 'equal'} in every {scores.unit}"
    if row["p"] is None:
        return "no verdict", "two seeds" if row["n"] == 2 else "too large to test"
    seeds = f"~{row['seeds_needed']}" if row["seeds_needed"] else f">{statistics.SEED_COUNTS[-1]}"
    return "unresolved", f"{seeds} seeds"

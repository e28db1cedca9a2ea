"""Every question is a contrast: a weighted sum of arms, taken within each seed and tested across seeds.

Shapes: M metrics, R rows, G groups that are averaged, K arms in a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from core.workload import Direction
from studies.analysis import evidence, statistics
from studies.analysis.answer import Row
from studies.analysis.decisions import Decisions, decide
from studies.analysis.evidence import Figures
from studies.analysis.scores import Scores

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
FIGURES = ("n", "failed", "diverged", "missing", "alike", "tied", "exact", "groups", "groups_used")
"""Those that go into a row."""


@dataclass(frozen=True)
class Contrast:
    labels: Row
    """The columns that name its rows."""
    groups: Sequence[Sequence[int]]
    """[G, K] places of arms. Each group makes the same comparison with the other settings held fixed."""
    weights: Sequence[float] = (1, -1)


def judge(scores: Scores, contrasts: Sequence[Contrast], metrics: Sequence[str]) -> list[Row]:
    """One row for each metric and each contrast that it applies to, adjusted as one family.

    Beside `COLUMNS`, a row has its `contrast`, its `FIGURES` and its `Decisions`.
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
    signs = np.array([[{"max": 1, "min": -1, None: 0}[direction]] for direction in directions])
    margins = np.array([[scores.margin(metric) or np.nan] for metric in metrics])
    decided = decide(figures, signs, margins, scores.manifest.looks, scores.manifest.folds)
    columns = {key: array for key, array in decided._asdict().items() if key != "bar"}
    columns |= {key: getattr(figures, key) for key in FIGURES}
    columns |= {"delta": figures.mean, "seeds_needed": _seeds_needed(figures, decided, scores.manifest.folds)}
    places = np.argwhere(figures.applies).tolist()
    rows = records({key: array[figures.applies] for key, array in columns.items()})
    for row, (metric, contrast) in zip(rows, places, strict=True):
        row |= {**contrasts[contrast].labels, "metric": metrics[metric], "contrast": contrasts[contrast]}
        row["seeds_needed"] = row["seeds_needed"] and int(row["seeds_needed"])
        row["verdict"], reason = _verdict(scores, row, directions[metric])
        some = f"over {row['groups_used']} of {row['groups']} settings" * (
            0 < row["groups_used"] < row["groups"]
        )
        row["reason"] = "; ".join(filter(None, [reason, some])) or None
    return rows


def records(columns: dict[str, np.ndarray]) -> list[Row]:
    """Rows of plain Python values, with None for NaN."""
    lists = (
        (array if np.isfinite(array).all() else np.where(np.isfinite(array), array, None)).tolist()  # type: ignore[call-overload]
        for array in columns.values()
    )
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _seeds_needed(figures: Figures, decided: Decisions, folds: int | None) -> np.ndarray:
    unresolved = (decided.p_adjusted > statistics.ALPHA) & ~decided.equivalent
    borrowed = float((decided.df - figures.freedom)[unresolved].mean()) if unresolved.any() else 0.0
    effect = np.abs(figures.mean) / decided.se * np.sqrt(statistics.share_of_variance(figures.n, folds))
    needed = statistics.seeds_needed(effect, borrowed, decided.bar.item(), folds)
    return np.where(unresolved, np.maximum(needed, figures.n // (folds or 1) + 1), np.nan)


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
        return "no verdict", "too few seeds" if scores.manifest.looks else "too large to test"
    seeds = f"~{row['seeds_needed']}" if row["seeds_needed"] else f">{statistics.SEED_COUNTS[-1]}"
    return "unresolved", f"{seeds} seeds"

"""Every question is a contrast: a weighted sum of arms, taken within each seed and tested across seeds.

Shapes: G groups that are averaged, K arms in a group, S seeds, R rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, groupby

import numpy as np

from core.workload import Direction
from studies.analysis import statistics
from studies.analysis.answer import Row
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
}


@dataclass(frozen=True)
class Contrast:
    labels: Row
    """The columns that name its rows."""
    groups: Sequence[Sequence[int]]
    """[G, K] places of arms. Each group makes the same comparison with the other settings held fixed."""
    weights: Sequence[float] = (1, -1)


def judge(scores: Scores, contrasts: Sequence[Contrast], metrics: Sequence[str]) -> list[Row]:
    """One row for each metric and each contrast that it applies to, adjusted as one family."""
    rows: list[Row] = []
    parts = []
    for metric in metrics:
        for batch in _alike(contrasts):
            found, part = _sample(scores, batch, metric)
            rows += found
            parts.append(part)
    if not rows:
        return []
    estimates = statistics.estimate(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    adjusted = statistics.adjust(estimates.p)
    figures = {
        "n": estimates.n,
        "delta": estimates.mean,
        "ci_low": estimates.mean - estimates.margin,
        "ci_high": estimates.mean + estimates.margin,
        "p_adjusted": adjusted,
        "significant": adjusted <= statistics.ALPHA,
        "p": estimates.p,
    }
    needed = statistics.seeds_needed(estimates, adjusted)
    directions = {metric: scores.direction(metric) for metric in metrics}
    for row, own, tied, seeds in zip(rows, records(figures), estimates.tied, needed.tolist(), strict=True):
        row |= own
        row["seeds_needed"] = int(seeds) if math.isfinite(seeds) else None
        row["verdict"], reason = _verdict(row, tied, directions[row["metric"]])
        row["reason"] = "; ".join(filter(None, [reason, row["reason"]])) or None
    return rows


def records(columns: dict[str, np.ndarray]) -> list[Row]:
    """Rows of plain Python values, with None for NaN."""
    lists = (np.where(np.isfinite(array), array.astype(object), None).tolist() for array in columns.values())  # type: ignore[call-overload]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _alike(contrasts: Sequence[Contrast]) -> list[list[Contrast]]:
    """Neighbours of one shape, which are computed together."""
    return [list(batch) for _, batch in groupby(contrasts, lambda c: (len(c.groups), len(c.weights)))]


def _sample(scores: Scores, batch: list[Contrast], metric: str) -> tuple[list[Row], tuple[np.ndarray, ...]]:
    """The rows' labels and counts, and what `estimate` takes."""
    arms = np.array([contrast.groups for contrast in batch])  # [R, G, K]
    weights = np.array([contrast.weights for contrast in batch], float)  # [R, K]
    values = scores.of(metric)[arms]  # [R, G, K, S]
    applies = scores.applies(metric)[arms].all(axis=2)  # [R, G]
    sums = (values * weights[:, None, :, None]).sum(axis=2)  # [R, G, S]
    used = _usable(np.isfinite(sums))
    with np.errstate(invalid="ignore"):
        samples = np.where(used[..., None], sums, 0).sum(axis=1) / used.sum(axis=1)[:, None]
    absent = scores.planned[arms].any(axis=(1, 2)) & np.isnan(samples)
    failed = (absent & scores.failed[arms].any(axis=(1, 2))).sum(axis=1)
    step = scores.step(metric) * np.abs(weights).min(axis=1) / np.maximum(used.sum(axis=1), 1)
    size = statistics.magnitude(np.where(used[..., None, None], values, 0).reshape(len(batch), -1))
    keep = applies.any(axis=1)
    counts = np.stack([failed, absent.sum(axis=1) - failed, used.sum(axis=1), applies.sum(axis=1)], axis=1)
    rows = [
        {**contrast.labels, "metric": metric, "failed": lost, "missing": missing}
        | {"reason": f"over {some} of {total} settings" if 0 < some < total else None}
        for contrast, (lost, missing, some, total) in compress(zip(batch, counts.tolist(), strict=True), keep)
    ]
    return rows, (samples[keep], step[keep], size[keep])


def _usable(present: np.ndarray) -> np.ndarray:
    """Which groups [R, G] to average, given where they have values [R, G, S].

    Every seed must average the same groups, so a gap costs either its seed or its group: whichever keeps
    more of the runs.
    """
    alive = np.asarray(present.any(axis=2))
    seeds = np.asarray(present.any(axis=1))
    whole_seeds = (present | ~alive[..., None]).all(axis=1) & seeds
    whole_groups = (present | ~seeds[:, None]).all(axis=2) & alive
    by_group = whole_groups.sum(axis=1) * seeds.sum(axis=1) > whole_seeds.sum(axis=1) * alive.sum(axis=1)
    return np.where(by_group[:, None], whole_groups, alive)


def _verdict(row: Row, tied: bool, direction: Direction | None) -> tuple[str, str | None]:
    if row["n"] < 2:
        return "no verdict", "one seed" if row["n"] else "no seed in common"
    if tied:
        return "unresolved", "equal in every seed" if row["delta"] == 0 else "same difference in every seed"
    if not row["significant"]:
        seeds = f"~{row['seeds_needed']}" if row["seeds_needed"] else f">{statistics.SEED_COUNTS[-1]}"
        return "unresolved", f"{seeds} seeds"
    if direction is None:
        return "higher" if row["delta"] > 0 else "lower", None
    return "better" if (row["delta"] > 0) == (direction == "max") else "worse", None

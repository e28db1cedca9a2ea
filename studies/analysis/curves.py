"""Learning curves as arrays, and an arm's mean curve."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from studies.analysis import statistics

SERIES = """
SELECT arm, stage, seed, metric, run_id, list(step) AS steps, list(value) AS points FROM curves
WHERE study = $study AND arm IN (SELECT unnest($arms::VARCHAR[]))
GROUP BY ALL ORDER BY arm, stage, metric, seed
"""


class Curve(NamedTuple):
    arm: str
    stage: str
    seed: int
    metric: str
    run_id: str
    steps: np.ndarray
    values: np.ndarray


class Band(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    margin: np.ndarray
    """Half the width of the 95% interval; NaN with one seed."""
    n: np.ndarray
    """How many seeds reach each step."""


def read(db: DuckDBPyConnection, study: str, arms: Collection[str]) -> Iterator[list[Curve]]:
    """For each arm, stage and metric in order, the curves of its seeds."""
    for _, seeds in groupby(_curves(db, study, arms), lambda curve: (curve.arm, curve.stage, curve.metric)):
        yield list(seeds)


def _curves(db: DuckDBPyConnection, study: str, arms: Collection[str]) -> Iterator[Curve]:
    table = db.sql(SERIES, params={"study": study, "arms": list(arms)}).to_arrow_table()
    names = zip(*(column.to_pylist() for column in table.columns[:5]), strict=True)
    for (arm, stage, seed, metric, run_id), *lists in zip(
        names, table["steps"], table["points"], strict=True
    ):
        steps, values = (items.values.to_numpy(zero_copy_only=False) for items in lists)
        order = np.argsort(steps, kind="stable")
        yield Curve(arm, stage, seed, metric, run_id, steps[order], values[order])


def band(seeds: Sequence[Curve]) -> Band:
    """At each step of the longest curve, over the seeds that came so far."""
    ends = np.array([curve.steps[-1] for curve in seeds])
    steps = np.unique(np.concatenate([seeds[int(ends.argmax())].steps, ends]))
    steps = steps[steps >= min(max(curve.steps[0] for curve in seeds), ends.min())]
    reached = (steps[:, None] <= ends) & (steps[:, None] >= [curve.steps[0] for curve in seeds])
    values = np.stack([np.interp(steps, curve.steps, curve.values) for curve in seeds], axis=1)
    values[~reached | (reached & ~np.isfinite(values)).any(axis=1, keepdims=True)] = np.nan
    found = statistics.estimate(values, 0.0, statistics.magnitude(values))
    return Band(steps, found.mean, np.where(found.tied, 0, found.margin), reached.sum(axis=1))

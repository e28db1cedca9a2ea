"""Simulated studies whose truth is known: kinds of seed noise, with fixed or adaptive seeds."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from studies.analysis import comparison
from studies.analysis.scores import Scores
from studies.spec.model import SeedRange
from studies.store.manifest import Arm, Manifest

Shape = tuple[int, int, int]
"""Metrics, arms, seeds."""
Draw = Callable[[np.random.Generator, np.ndarray, Shape], np.ndarray]
Seeds = int | SeedRange
ADAPTIVE = SeedRange(min=2, max=20)


class Kind(NamedTuple):
    draw: Draw
    """Values around each arm's true mean, which comes as a column."""
    best: float = 10
    noise: float = 1
    """The best arm's true mean, and about the standard deviation of a usual arm."""


def uneven(spreads: Callable[[np.random.Generator, int], np.ndarray]) -> Kind:
    """A seed moves all arms alike, and each on its own by as much as `spreads` gives it, on every metric."""

    def draw(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
        own = rng.normal(size=shape) * spreads(rng, shape[1])[:, None]
        return means + own + 2 * rng.normal(size=(shape[0], 1, shape[2]))

    return Kind(draw)


def skewed(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
    return means - (rng.gamma(4, 0.5, shape) - 2)


def stalling(chance: float) -> Kind:
    """Each run takes off or stalls."""

    def draw(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
        stalls = (chance - (rng.random(shape) < chance)) / np.sqrt(chance * (1 - chance))
        return means + stalls + rng.normal(0, 0.02, shape)

    return Kind(draw)


def accuracy(best: float, items: int, digits: int | None = None) -> Kind:
    def draw(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
        values = rng.binomial(items, means, shape) / items
        return values.round(digits) if digits else values.astype(np.float32).astype(float)

    return Kind(draw, best, max(np.sqrt(best * (1 - best) / items), 0.5 / items))


def resampled(path: Path, columns: slice = slice(None)) -> Kind:
    """Real runs that differ only in their seed: a row `Run ...` for each, and a column for each metric.

    A simulated run is one real run, on columns that each study draws anew, scaled to a deviation of 1.
    """
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [list(filter(None, row[1:])) for row in csv.reader(file) if row and row[0].startswith("Run ")]
    runs = np.array(rows, float)[:, columns]
    runs = runs[:, np.ptp(runs, axis=0) > 0]
    runs = ((runs - runs.mean(axis=0)) / runs.std(axis=0)).T

    def draw(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
        metrics = rng.choice(len(runs), shape[0], replace=shape[0] > len(runs))
        return means + runs[metrics][:, rng.integers(runs.shape[1], size=shape[1:])]

    return Kind(draw)


KINDS = {
    "normal": uneven(lambda rng, arms: np.ones(arms)),
    "skewed": Kind(skewed),
    "99% of 1,000": accuracy(0.99, 1000),
    "99% of 300, rounded": accuracy(0.99, 300, digits=4),
    "99.5% of 200": accuracy(0.995, 200),
    "99.9% of 200": accuracy(0.999, 200),
    "two modes": stalling(0.5),
    "1 in 5 stalls": stalling(0.2),
    "noise differs 4×": uneven(lambda rng, arms: rng.permutation(np.geomspace(1, 4, arms))),
    "one arm 10×": uneven(lambda rng, arms: rng.permutation([10, *[1] * (arms - 1)])),
    "baseline 10×": uneven(lambda rng, arms: np.array([10, *[1] * (arms - 1)])),
}


def scores_of(values: np.ndarray, **fields: object) -> Scores:
    """A finished study with these values [M, A, S], in which more is better. Arms are named by number."""
    names = [f"metric-{number}" for number in range(len(values))]
    arms = [Arm(name=str(number)) for number in range(values.shape[1])]
    given = {"name": "", "created": "", "spec": {}, "workload": "a.py:f", "arms": arms, "baseline": "0"}
    manifest = Manifest.model_validate(given | {"directions": dict.fromkeys(names, "max")} | fields)
    none = np.zeros(values.shape[1:], bool)
    return Scores(manifest, names, values, ~none, none, none, none, none)


def simulate(
    kind: Kind,
    rng: np.random.Generator,
    drops: Sequence[float],
    metrics: int,
    seeds: Seeds,
    margin: float = 0,
) -> Scores:
    """Each arm is worse than the best by its drop. That and the margin count in standard deviations."""
    most, looks = (seeds, []) if isinstance(seeds, int) else (seeds.max, seeds.rounds)
    values = kind.draw(rng, kind.best - kind.noise * np.array(drops)[:, None], (metrics, len(drops), most))
    margins = {f"metric-{number}": margin * kind.noise for number in range(metrics) if margin}
    whole = scores_of(values, looks=looks, margins=margins)
    return in_rounds(whole) if looks else whole


def in_rounds(whole: Scores) -> Scores:
    """The part of its values that a study with adaptive seeds would come to."""
    counts = np.full(len(whole.planned), whole.manifest.looks[0])
    while True:
        planned = np.arange(whole.planned.shape[1]) < counts[:, None]
        scores = replace(whole, values=np.where(planned, whole.values, np.nan), planned=planned)
        if not (wanted := comparison.seeds_wanted(scores)):
            return scores
        counts[[int(arm) for arm in wanted]] = list(wanted.values())

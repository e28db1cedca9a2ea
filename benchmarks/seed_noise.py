"""Simulated studies whose truth is known: kinds of seed noise, with fixed or adaptive seeds."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from studies.analysis import evidence
from studies.analysis.decisions import Decisions, decide
from studies.analysis.scores import Scores
from studies.spec.model import SeedRange
from studies.store.manifest import Arm, Manifest

Shape = tuple[int, int, int]
"""Metrics, arms, seeds."""
Draw = Callable[[np.random.Generator, np.ndarray, Shape], np.ndarray]
Seeds = int | SeedRange
ADAPTIVE = SeedRange(min=2, max=20)


class NoiseKind(NamedTuple):
    draw: Draw
    """Values around each arm's true mean, which comes as a column."""
    best: float = 10
    noise: float = 1
    """The best arm's true mean, and about the standard deviation of a usual arm."""


def uneven(spreads: Callable[[np.random.Generator, int], np.ndarray]) -> NoiseKind:
    """A seed moves all arms alike, and each on its own by as much as `spreads` gives it, on every metric."""

    def draw(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
        own = rng.normal(size=shape) * spreads(rng, shape[1])[:, None]
        return means + own + 2 * rng.normal(size=(shape[0], 1, shape[2]))

    return NoiseKind(draw)


def skewed(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
    return means - (rng.gamma(4, 0.5, shape) - 2)


def stalling(chance: float) -> NoiseKind:
    """Each run takes off or stalls."""

    def draw(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
        stalls = (chance - (rng.random(shape) < chance)) / np.sqrt(chance * (1 - chance))
        return means + stalls + rng.normal(0, 0.02, shape)

    return NoiseKind(draw)


def accuracy(best: float, items: int, digits: int | None = None) -> NoiseKind:
    def draw(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
        values = rng.binomial(items, means, shape) / items
        return values.round(digits) if digits else values.astype(np.float32).astype(float)

    return NoiseKind(draw, best, max(np.sqrt(best * (1 - best) / items), 0.5 / items))


def resampled(path: Path, columns: slice = slice(None)) -> NoiseKind:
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

    return NoiseKind(draw)


KINDS = {
    "normal": uneven(lambda rng, arms: np.ones(arms)),
    "skewed": NoiseKind(skewed),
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


class Judged(NamedTuple):
    """Many studies, each as `compare` would judge it against its first arm."""

    values: np.ndarray
    """[studies, M, A, S], with NaN for the seeds that an arm didn't get."""
    rows: Decisions
    """[studies, M, A - 1]"""


def drawn(kind: NoiseKind, drops: Sequence[float], metrics: int, seeds: Seeds, studies: int) -> np.ndarray:
    """[studies, M, A, S]. Each arm is worse than the best by its drop, counted in standard deviations."""
    most = seeds if isinstance(seeds, int) else seeds.max
    rng = np.random.default_rng([most, len(drops), metrics, int(sum(drops))])
    means = kind.best - kind.noise * np.array(drops)[:, None]
    return np.array([kind.draw(rng, means, (metrics, len(drops), most)) for _ in range(studies)])


def judged(values: np.ndarray, seeds: Seeds, margin: float | None = None) -> Judged:
    """With the product's own tests, but for all studies at once, which is ten times as fast as `compare`."""
    if isinstance(seeds, int):
        return Judged(values[..., :seeds], _decided(values[..., :seeds], [], margin))
    looks = np.array(seeds.rounds)
    counts, going = np.full((len(values), values.shape[2]), seeds.min), np.arange(len(values))

    def so_far(studies: np.ndarray) -> np.ndarray:
        most = counts[studies].max()
        return np.where(np.arange(most) < counts[studies, None, :, None], values[studies, ..., :most], np.nan)

    while len(going):
        is_open = _decided(so_far(going), seeds.rounds, margin).open.any(axis=1)
        wanted = is_open * looks[np.searchsorted(looks[:-1], counts[going, 1:], "right")]
        counts[going] = np.maximum(counts[going], np.column_stack([wanted.max(axis=1), wanted]))
        going = going[is_open.any(axis=1)]
    final = so_far(np.arange(len(values)))
    return Judged(final, _decided(final, seeds.rounds, margin))


def side_by_side(values: np.ndarray, **fields: object) -> Scores:
    """Many studies' metrics as one study's. A gap is a seed that is still to come."""
    scores = scores_of(values.reshape(-1, *values.shape[2:]), **fields)
    return replace(scores, unfinished=scores.planned)


def _decided(values: np.ndarray, looks: list[int], margin: float | None) -> Decisions:
    studies, metrics, arms, _ = values.shape
    margins = {f"metric-{number}": margin for number in range(studies * metrics) if margin}
    scores = side_by_side(values, margins=margins)
    pairs = np.array([[[arm, 0]] for arm in range(1, arms)])
    flat = evidence.measure(scores, scores.metrics, pairs, np.tile([1.0, -1.0], (arms - 1, 1)))
    figures = evidence.Figures(
        *(part.reshape(studies, metrics, -1) for part in flat._replace(planned=flat.n))
    )
    return decide(figures, np.ones(1), np.array([margin or np.nan]), looks, None)

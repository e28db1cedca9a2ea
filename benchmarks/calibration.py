"""How often `compare` and `table` are wrong, on simulated studies whose truth is known.

python -m benchmarks.calibration [--studies 1000]
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from studies.analysis import comparison, summary
from studies.analysis.scores import Scores, Selection
from studies.store.manifest import Arm, Manifest

Shape = tuple[int, int, int]
"""Metrics, arms, seeds."""


class Kind(NamedTuple):
    draw: Callable[[np.random.Generator, np.ndarray, Shape], np.ndarray]
    """Values around each arm's true mean, which comes as a column."""
    best: float
    noise: float
    """The best arm's true mean, and about its standard deviation."""


def normal(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
    """A seed moves all arms alike, and each a little on its own."""
    return means + rng.normal(size=shape) + 2 * rng.normal(size=(shape[0], 1, shape[2]))


def skewed(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
    return means - (rng.gamma(4, 0.5, shape) - 2)


def two_modes(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
    """Each run takes off or stalls, at the toss of a coin. A t-test is known to fail on this."""
    return means + rng.choice([-1, 1], shape) + rng.normal(0, 0.02, shape)


def accuracy(best: float, items: int, digits: int | None = None) -> Kind:
    def draw(rng: np.random.Generator, means: np.ndarray, shape: Shape) -> np.ndarray:
        values = rng.binomial(items, means, shape) / items
        return values.round(digits) if digits else values.astype(np.float32).astype(float)

    return Kind(draw, best, max(np.sqrt(best * (1 - best) / items), 0.5 / items))


KINDS = {
    "normal": Kind(normal, 10, 1),
    "skewed": Kind(skewed, 10, 1),
    "99% of 1,000": accuracy(0.99, 1000),
    "99% of 300, rounded": accuracy(0.99, 300, digits=4),
    "99.5% of 200": accuracy(0.995, 200),
    "99.9% of 200": accuracy(0.999, 200),
    "two modes": Kind(two_modes, 10, 1),
}


def simulate(kind: Kind, rng: np.random.Generator, drops: list[float], metrics: int, seeds: int) -> Scores:
    """Each arm is worse than the best by its drop, counted in standard deviations."""
    names = [f"metric-{number}" for number in range(metrics)]
    arms = [Arm(name=str(number), seeds=list(range(seeds))) for number in range(len(drops))]
    directions = dict.fromkeys(names, "max")
    manifest = Manifest(
        name="", created="", spec={}, workload="", arms=arms, baseline="0", directions=directions
    )
    values = kind.draw(rng, kind.best - kind.noise * np.array(drops)[:, None], (metrics, len(drops), seeds))
    planned = np.ones(values.shape[1:], bool)
    return Scores(manifest, names, values, planned, ~planned, ~planned)


def false_alarms(kind: Kind, seeds: int, arms: int, metrics: int, studies: int) -> float:
    """The share of studies with a significant row, where no arm differs."""
    rng = np.random.default_rng([seeds, arms, metrics])
    found = (simulate(kind, rng, [0] * arms, metrics, seeds) for _ in range(studies))
    tables = (comparison.compare(scores, Selection()).rows for scores in found)
    return float(np.mean([any(row["significant"] for row in rows) for rows in tables]))


def coverage(kind: Kind, seeds: int, studies: int) -> tuple[float, float, float]:
    """How many intervals hold the true difference and the true mean; and how many rows have none."""
    rng, drops = np.random.default_rng([seeds, 1]), [0, 0, 0.5, 1, 3]
    differences, means, without = [], [], []
    for _ in range(studies):
        scores = simulate(kind, rng, drops, 2, seeds)
        answers = comparison.compare(scores, Selection()), summary.table(scores, Selection())
        for answer, hits, origin in zip(answers, (differences, means), (0, kind.best), strict=True):
            for row in answer.rows:
                without.append(row["ci_low"] is None)
                if row["ci_low"] is not None:
                    hits.append(
                        row["ci_low"] <= origin - kind.noise * drops[int(row["arm"])] <= row["ci_high"]
                    )
    return float(np.mean(differences)), float(np.mean(means)), float(np.mean(without))


def recovery(kind: Kind, seeds: int, studies: int) -> tuple[float, float]:
    """The share of planted effects called worse, and of studies that put them in the right order."""
    rng = np.random.default_rng([seeds, 2])
    found = (simulate(kind, rng, [0, 8, 20, 40], 1, seeds) for _ in range(studies))
    tables = [comparison.compare(scores, Selection()).rows for scores in found]
    ordered = [0 > a["delta"] > b["delta"] > c["delta"] for a, b, c in tables]
    return float(np.mean([row["verdict"] == "worse" for rows in tables for row in rows])), float(
        np.mean(ordered)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000, help="for each figure")
    studies = parser.parse_args().studies
    header = (
        "metric|seeds|false alarm, 1 row|80 rows|covers difference|covers mean|no interval|found|in order"
    )
    print(f"| {header.replace('|', ' | ')} |\n|---{'|--:' * header.count('|')}|")
    for name, kind in KINDS.items():
        for seeds in (3, 5, 10):
            alarms = [false_alarms(kind, seeds, *size, studies) for size in ((2, 1), (11, 8))]
            shares = [*alarms, *coverage(kind, seeds, studies), *recovery(kind, seeds, studies)]
            print(f"| {name} | {seeds} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()

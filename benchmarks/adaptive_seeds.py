"""The runs that adaptive seeds take, against fixed designs that find the smallest effect as often.

python -m benchmarks.adaptive_seeds [--studies 2000] [--adastop 100]
python -m benchmarks.adaptive_seeds --store results --study digits

With a stored study of many seeds, its runs are dealt in many orders, and its own means stand for the truth.
AdaStop needs `pip install adastop`.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

from benchmarks.seed_noise import ADAPTIVE, Seeds, judged
from studies.analysis import scores
from studies.analysis.scores import Selection
from studies.store.store import Store

DROPS = np.array([0, 0, 0, 1.5, 3, 6, 12, 24])
SMALLEST = 2
"""The row of the smallest effect."""
ADASTOP = [(4, 5, 0.0), (4, 5, 0.05), (3, 7, 0.05), (5, 4, 0.05)]
"""Seeds in a round, rounds, and the power that it may spend on giving up early."""


def drawn(studies: int, seeds: int) -> np.ndarray:
    """[studies, 1, A, S]. No seed moves all arms alike, which AdaStop couldn't remove."""
    return np.random.default_rng([2, seeds]).normal(size=(studies, 1, len(DROPS), seeds)) - DROPS[:, None]


def ours(values: np.ndarray, seeds: Seeds) -> tuple[float, np.ndarray]:
    """The mean count of runs, and which rows [studies, R] were significant."""
    kept, rows = judged(values, seeds)
    return float(np.isfinite(kept[:, 0]).sum() / len(kept)), rows.significant.reshape(len(kept), -1)


def paired_t(values: np.ndarray) -> np.ndarray:
    """Which rows [studies, R] SciPy's paired test finds, with Benjamini and Hochberg's adjustment."""
    p = stats.ttest_1samp(values[:, :, 1:] - values[:, :, :1], 0, axis=3).pvalue.reshape(len(values), -1)
    return np.asarray(stats.false_discovery_control(np.nan_to_num(p, nan=1), axis=1) <= 0.05)


def seeds_to_match(power: Callable[[int], float], wanted: float, first: int = 3, last: int = 60) -> float:
    """Between whole counts, by interpolation."""
    before = 0.0
    for seeds in range(first, last + 1):
        if (now := power(seeds)) >= wanted:
            return seeds - (now - wanted) / (now - before)
        before = now
    return np.inf


def adastop(values: np.ndarray, size: int, rounds: int, beta: float) -> Iterator[tuple[int, list[bool]]]:
    from adastop import MultipleAgentsComparator

    pairs = np.array([(0, arm) for arm in range(1, len(DROPS))])
    for number, (own,) in enumerate(values):
        test = MultipleAgentsComparator(size, rounds, 2000, pairs, alpha=0.05, beta=beta, seed=number)
        counts = np.zeros(len(own), int)
        while not test.is_finished:
            counts[np.unique(test.current_comparisons)] += size
            test.partial_compare({str(arm): own[arm, :count] for arm, count in enumerate(counts)}, False)
        yield counts.sum(), [test.decisions[str(pair)] in ("larger", "smaller") for pair in pairs]


def simulated(studies: int, adastop_studies: int) -> None:
    def show(name: str, runs: float, found: np.ndarray) -> None:
        power, false = found[:, SMALLEST].mean(), found[:, :SMALLEST].any(axis=1).mean()
        fixed = seeds_to_match(lambda seeds: paired_t(drawn(20_000, seeds))[:, SMALLEST].mean(), power)
        print(f"| {name} | {runs:.1f} | {power:.1%} | {false:.1%} | {fixed * len(DROPS):.0f} |", flush=True)

    print("| design | runs | finds the 1.5 | false finding | fixed paired runs |\n|---|--:|--:|--:|--:|")
    if studies:
        show(f"Ablata, {ADAPTIVE.min} to {ADAPTIVE.max} seeds", *ours(drawn(studies, ADAPTIVE.max), ADAPTIVE))
        for seeds in (13, 14):
            show(f"Ablata, {seeds} seeds", *ours(drawn(studies, seeds), seeds))
    for size, rounds, beta in ADASTOP if adastop_studies else ():
        runs, found = zip(*adastop(drawn(adastop_studies, size * rounds), size, rounds, beta), strict=True)
        show(f"AdaStop, n={size}, K={rounds}, beta={beta}", float(np.mean(runs)), np.array(found))


def stored(store: str, name: str, studies: int) -> None:
    whole = scores.read(Store(store), name)
    whole = replace(
        whole, values=np.stack([whole.of(metric) for metric in whole.tested_metrics(Selection())])
    )
    rng = np.random.default_rng(0)
    orders = rng.integers(whole.values.shape[2], size=(studies, 60))
    values = np.moveaxis(whole.values[..., orders], 2, 0)
    runs, found = ours(values[..., : ADAPTIVE.max], ADAPTIVE)
    rows = found.sum(axis=1).mean()
    fixed = seeds_to_match(lambda seeds: paired_t(values[..., :seeds]).sum(axis=1).mean(), rows)
    print(f"Adaptive: {runs:.1f} runs settle {rows:.2f} of {found.shape[1]} rows.")
    print(f"Fixed paired t-tests settle as many with {fixed * len(whole.planned):.0f} runs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--adastop", type=int, default=0, metavar="STUDIES", help="for each of its settings")
    parser.add_argument("--store", default="results")
    parser.add_argument("--study", help="a stored one, whose first arm is its baseline")
    options = parser.parse_args()
    if options.study:
        stored(options.store, options.study, options.studies)
    else:
        simulated(options.studies, options.adastop)


if __name__ == "__main__":
    main()

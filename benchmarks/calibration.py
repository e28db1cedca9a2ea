"""How often `compare` and `table` are wrong, on simulated studies whose truth is known.

python -m benchmarks.calibration [--studies 1000] [--runs berts.csv] [--kind NAME]...
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.seed_noise import ADAPTIVE, KINDS, Kind, Seeds, resampled, simulate
from studies.analysis import comparison, summary
from studies.analysis.answer import Row
from studies.analysis.scores import Scores, Selection

PLANTED = [0, 0, 0, 0, 0, 4, 4, 4]
MARGIN = 3


def studies_of(
    kind: Kind, seeds: Seeds, drops: Sequence[float], metrics: int, studies: int, margin: float = 0
) -> Iterator[tuple[Scores, list[Row]]]:
    rng = np.random.default_rng(
        [seeds if isinstance(seeds, int) else 0, len(drops), metrics, int(sum(drops))]
    )
    for _ in range(studies):
        scores = simulate(kind, rng, drops, metrics, seeds, margin)
        yield scores, comparison.compare(scores, Selection()).rows


def false_alarms(kind: Kind, seeds: Seeds, arms: int, metrics: int, studies: int) -> float:
    """The share of studies with a significant row, where no arm differs."""
    tables = studies_of(kind, seeds, [0] * arms, metrics, studies)
    return float(np.mean([any(row["significant"] for row in rows) for _, rows in tables]))


def false_equivalence(kind: Kind, seeds: Seeds, studies: int) -> float:
    """The share of studies with an `equivalent` row, where seven arms are worse by just the margin."""
    tables = studies_of(kind, seeds, [0, *[MARGIN] * 7], 1, studies, MARGIN)
    return float(np.mean([any(row["verdict"] == "equivalent" for row in rows) for _, rows in tables]))


def planted(kind: Kind, seeds: Seeds, studies: int) -> dict[str, float]:
    """With three real effects among eight arms."""
    found, wrong, differences, means = [], [], [], []
    truths = -kind.noise * np.array(PLANTED)
    for scores, rows in studies_of(kind, seeds, PLANTED, 1, studies):
        found += [row["verdict"] == "worse" for row in rows if PLANTED[int(row["arm"])]]
        wrong.append(any(row["significant"] for row in rows if not PLANTED[int(row["arm"])]))
        differences += _covered(rows, truths)
        means += _covered(summary.rows(scores, Selection()), kind.best + truths)
    shares = {"beside effects": wrong, "covers difference": differences, "covers mean": means, "found": found}
    return {name: float(np.mean(hits)) for name, hits in shares.items()}


def _covered(rows: Sequence[Row], truths: np.ndarray) -> list[bool]:
    return [r["ci_low"] <= truths[int(r["arm"])] <= r["ci_high"] for r in rows if r["ci_low"] is not None]


def figures(kind: Kind, seeds: Seeds, studies: int) -> dict[str, float]:
    sizes = {"1 row": (2, 1), "7 rows": (8, 1), "80 rows": (11, 8)}
    alarms = {name: false_alarms(kind, seeds, *size, studies) for name, size in sizes.items()}
    return alarms | {"equivalent": false_equivalence(kind, seeds, studies)} | planted(kind, seeds, studies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000, help="for each figure")
    parser.add_argument("--runs", type=Path, help="McCoy et al.'s 100 fine-tunings of BERT, as CSV")
    parser.add_argument("--kind", action="append", help="only these")
    parser.add_argument("--seeds", action="append", type=int, help="only these counts; 0 is adaptive")
    options = parser.parse_args()
    kinds = dict(KINDS)
    if options.runs:
        kinds |= {"BERT, MNLI": resampled(options.runs, slice(1)), "BERT, all": resampled(options.runs)}
    is_first = True
    for name in options.kind or kinds:
        for seeds in options.seeds or (3, 5, 10, 0):
            shares = figures(kinds[name], seeds or ADAPTIVE, options.studies)
            if is_first:
                print(f"| noise | seeds | {' | '.join(shares)} |\n|---|--:{'|--:' * len(shares)}|")
            cells, is_first = " | ".join(f"{share:.1%}" for share in shares.values()), False
            print(f"| {name} | {seeds or f'{ADAPTIVE.min}-{ADAPTIVE.max}'} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

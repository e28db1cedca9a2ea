"""How often `compare` and `table` are wrong, on simulated studies whose truth is known.

python -m benchmarks.calibration [--studies 2000] [--runs berts.csv] [--kind NAME]...
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.seed_noise import ADAPTIVE, KINDS, NoiseKind, Seeds, drawn, judged, resampled, side_by_side
from studies.analysis import summary
from studies.analysis.scores import Selection

PLANTED = [0, 0, 0, 0, 0, 4, 4, 4]
MARGIN = 3


def false_alarms(kind: NoiseKind, seeds: Seeds, arms: int, metrics: int, studies: int) -> float:
    """The share of studies with a significant row, where no arm differs."""
    rows = judged(drawn(kind, [0] * arms, metrics, seeds, studies), seeds).rows
    return float(rows.significant.any(axis=(1, 2)).mean())


def false_equivalence(kind: NoiseKind, seeds: Seeds, studies: int) -> float:
    """The share of studies with an `equivalent` row, where seven arms are worse by just the margin."""
    rows = judged(drawn(kind, [0, *[MARGIN] * 7], 1, seeds, studies), seeds, MARGIN * kind.noise).rows
    return float(rows.equivalent.any(axis=(1, 2)).mean())


def planted(kind: NoiseKind, seeds: Seeds, studies: int) -> dict[str, float]:
    """With three real effects among eight arms."""
    values, rows = judged(drawn(kind, PLANTED, 1, seeds, studies), seeds)
    truths, looks = -kind.noise * np.array(PLANTED), [] if isinstance(seeds, int) else seeds.rounds
    is_real = truths[1:] != 0
    means = summary.rows(side_by_side(values, looks=looks, directions={}), Selection())
    ends = np.array([(row["ci_low"], row["ci_high"], truths[int(row["arm"])]) for row in means], float)
    return {
        "beside effects": float(rows.significant[..., ~is_real].any(axis=2).mean()),
        "covers difference": _covered(rows.ci_low, rows.ci_high, truths[1:]),
        "covers mean": _covered(ends[:, 0], ends[:, 1], kind.best + ends[:, 2]),
        "found": float((rows.ci_high < 0)[..., is_real].mean()),
    }


def _covered(low: np.ndarray, high: np.ndarray, truths: np.ndarray) -> float:
    return float(((low <= truths) & (truths <= high))[np.isfinite(low)].mean())


def figures(kind: NoiseKind, seeds: Seeds, studies: int) -> dict[str, float]:
    sizes = {"1 row": (2, 1), "7 rows": (8, 1), "80 rows": (11, 8)}
    alarms = {name: false_alarms(kind, seeds, *size, studies) for name, size in sizes.items()}
    return alarms | {"equivalent": false_equivalence(kind, seeds, studies)} | planted(kind, seeds, studies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000, help="for each figure")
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

"""`compare` beside the same test in R, and beside limma's own choice of prior. Needs R, limma and statmod.

python -m benchmarks.versus_limma [--studies 200]
"""

import argparse
import io
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.calibration import PLANTED
from benchmarks.seed_noise import KINDS, drawn, scores_of
from studies.analysis.comparison import compare
from studies.analysis.scores import Selection

FIGURES = ("se", "df", "p", "p_adjusted", "ci_high")


def against_r(kind: str, seeds: int, drops: list[int], studies: int) -> tuple[float, np.ndarray, np.ndarray]:
    """The largest relative difference of any figure, and which rows [studies, R] we and stock limma find."""
    values = drawn(KINDS[kind], drops, 1, seeds, studies)[:, 0]
    tables = [compare(scores_of(own[None]), Selection()).rows for own in values]
    lines = ["study,arm,seed,value", *(f"{a},{b},{c},{value}" for (a, b, c), value in np.ndenumerate(values))]
    command = ["Rscript", str(Path(__file__).with_suffix(".R"))]
    output = subprocess.run(
        command, input="\n".join(lines) + "\n", capture_output=True, text=True, check=True
    )
    theirs = np.loadtxt(io.StringIO(output.stdout), delimiter=",", skiprows=1)
    ours = np.array([[row[name] for name in FIGURES] for rows in tables for row in rows])
    found = (adjusted.reshape(studies, -1) <= 0.05 for adjusted in (ours[:, 3], theirs[:, -1]))
    return float(np.abs(ours / theirs[:, :-1] - 1).max()), *found  # type: ignore[return-value]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200, help="for each figure")
    studies = parser.parse_args().studies
    print("| noise | seeds | largest difference from R | false finding | with limma's own prior |")
    print("|---|--:|--:|--:|--:|")
    for kind in ("normal", "two modes", "1 in 5 stalls", "one arm 10×"):
        for seeds in (3, 10):
            gap, ours, stock = against_r(kind, seeds, [0] * 8, studies)
            gap = max(gap, against_r(kind, seeds, PLANTED, studies // 10 + 1)[0])
            shares = " | ".join(f"{found.any(axis=1).mean():.1%}" for found in (ours, stock))
            print(f"| {kind} | {seeds} | {gap:.0e} | {shares} |", flush=True)


if __name__ == "__main__":
    main()

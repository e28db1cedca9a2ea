"""Time and peak memory of `table`, `compare` and `query` on large stores, each as a whole command.

python -m benchmarks.large_store [--runs 2500 10000] [--keep DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SEEDS, METRICS, CURVES, STEPS = 10, 10, ("train/loss", "valid/loss"), 500
COMMANDS = {
    "table": ["table", "large"],
    "compare": ["compare", "large"],
    "query, metrics": ["query", "SELECT arm, avg(value) FROM metrics WHERE metric = 'metric-0' GROUP BY arm"],
    "query, curves": ["query", "SELECT arm, metric, min(value), avg(value) FROM curves GROUP BY ALL"],
}


def build(folder: Path, runs: int) -> None:
    """Every run has its own files, and they are compacted as at the end of `ablata run`."""
    import numpy as np

    from tests.stores import write_study

    rng = np.random.default_rng(0)
    names = [f"metric-{number}" for number in range(METRICS)]

    class Curves:
        """Makes each run's points when they are asked for."""

        def get(self, *_: object) -> list[tuple[int, str, float]]:
            return [(step, name, v) for name in CURVES for step, v in enumerate(rng.random(STEPS).tolist())]

    scores = {
        f"arm-{arm}": {
            seed: dict(zip(names, rng.normal(arm % 5, 1, METRICS).tolist(), strict=True))
            for seed in range(SEEDS)
        }
        for arm in range(runs // SEEDS)
    }
    write_study(folder, "large", scores, Curves(), directions=dict.fromkeys(names, "min"))


def measure(arguments: list[str], store: Path) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and peak memory in MiB."""
    command = [str(Path(sys.executable).with_name("ablata")), *arguments, "--store", str(store)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[2500, 10000])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the stores for the next time")
    options = parser.parse_args()
    print("| runs | curve points | command | seconds | CPU seconds | peak MiB |\n|--:|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for runs in options.runs:
            store = (options.keep or Path(scratch)) / str(runs)
            if not store.exists():
                # Elsewhere, since a command's peak memory starts from that of the process that started it.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(build, store, runs).result()
            for name, arguments in COMMANDS.items():
                seconds, cpu, memory = sorted(measure(arguments, store) for _ in range(5))[2]
                size = f"{runs:,} | {runs * len(CURVES) * STEPS:,}"
                print(f"| {size} | {name} | {seconds:.2f} | {cpu:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()

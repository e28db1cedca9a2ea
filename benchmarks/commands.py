"""Time each command from a cold start, on a small input and on one ten times as large.

    python -m benchmarks.commands --oeis stripped.gz --sequences STUDY --integrator STUDY [--store DIR]

The two studies give the trained models. `sequences-final-small` has all eight tasks.
"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.large_store import build
from studies.cli.options import DEFAULT_STORE

ABLATA = str(Path(sys.executable).with_name("ablata"))
Case = tuple[str, list[object]]


def python(call: str) -> list[object]:
    return [sys.executable, "-c", f"import studies; results = studies.open('store'); results.{call}"]


def cases(scale: int, folder: Path, options: argparse.Namespace) -> Iterator[Case]:
    """Writes each one's input just before it."""
    chance, store = random.Random(scale), ["--store", Path(options.store).resolve()]
    sequences, integrator = ["--model", options.sequences, *store], ["--model", options.integrator, *store]
    yield "`--help`", [ABLATA, "--help"]

    study = {"workload": "sequences", "seeds": 10, "grid": {"model.ff": list(range(1, 100 * scale + 1))}}
    (folder / "study.yaml").write_text(json.dumps(study))
    yield f"`plan`, {1000 * scale:,} runs", [ABLATA, "plan", "study.yaml"]

    build(folder / "store", 100 * scale)
    query = "SELECT arm, avg(value) FROM curves GROUP BY arm"
    for name, argument in (("table", "large"), ("query", query), ("report", "large")):
        output = ["-o", "report.html"] * (name == "report")
        yield f"`{name}`, {100 * scale:,} runs", [ABLATA, name, argument, *output, "--store", "store"]
    yield f"`.table()` in Python, {100 * scale:,} runs", python("table('large')")
    yield f"`.sql()` in Python, {100 * scale:,} runs", python(f"sql('{query}')")

    size = 30_000 * scale
    yield (
        f"`data build`, {size:,} sequences",
        [ABLATA, "data", "build", "--size", size, "-o", "built.parquet"],
    )
    pairs = ["--train", 2000 * scale, "-o", "pairs"]
    yield (
        f"`data integrals build`, {2000 * scale:,} polynomials",
        [ABLATA, "data", "integrals", "build", *pairs],
    )

    lines = [line for line in gzip.decompress(options.oeis.read_bytes()).splitlines(True) if line[:1] == b"A"]
    (folder / "many").write_bytes(b"".join(chance.sample(lines, 8000 * scale)))
    yield f"`data import`, {8000 * scale:,} of OEIS", [ABLATA, "data", "import", "many", "-o", "oeis.parquet"]
    (folder / "few").write_bytes(b"".join(chance.sample(lines, 500 * scale)))
    yield f"`evaluate`, {500 * scale:,} sequences", [ABLATA, "evaluate", "--data", "few", *sequences]
    terms = ", ".join("?" if n == 4 else str(n * n) for n in range(1, 5 * scale + 1))
    yield f"`sequence`, {5 * scale} terms", [ABLATA, "sequence", terms, *sequences]

    sums = [f"{4 * chance.randint(1, 700)}x^3 + {chance.randint(1, 3000)}" for _ in range(500 * scale)]
    (folder / "integrands.csv").write_text("\n".join(["integrand", *sums]))
    yield (
        f"`evaluate`, {len(sums):,} integrands",
        [ABLATA, "evaluate", "--data", "integrands.csv", *integrator],
    )
    yield f"`integrate`, {scale} at once", [ABLATA, "integrate", *sums[:scale], *integrator]


def seconds(command: list[object], folder: Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode and "found no antiderivative" not in done.stderr:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--oeis", type=Path, required=True)
    parser.add_argument("--sequences", required=True)
    parser.add_argument("--integrator", required=True)
    parser.add_argument("--store", default=DEFAULT_STORE)
    options, columns = parser.parse_args(), []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as place:
            timed = cases(scale, Path(place), options)
            columns.append([f"{name} | {seconds(command, Path(place)):.2f}" for name, command in timed])
    print("| small | seconds | large | seconds |\n|---|--:|---|--:|")
    for small, large in zip(*columns, strict=True):
        print(f"| {small} | {large} |")


if __name__ == "__main__":
    main()

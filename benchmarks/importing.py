"""Time and peak memory of `import` on a million rows in three shapes, each as a whole command.

python -m benchmarks.importing
"""

import tempfile
from pathlib import Path

import duckdb

from benchmarks.large_store import measure

SHAPES = {
    "long: 100,000 runs of 10 metrics": """'m' || i // 10000 AS method, (i // 1000 % 10 + 1) / 1000 AS lr,
        i // 10 % 100 AS seed, 'metric_' || i % 10 AS metric, random() AS value""",
    "long: 1,000 runs of 2 curves": """'m' || i // 10000 AS method, i // 1000 % 10 AS seed,
        i // 2 % 500 AS step, 'metric_' || i % 2 AS metric, random() AS value""",
    "wide: 1,000 runs of 3 curves": """'m' || i // 10000 AS method, i // 1000 % 10 AS seed, i % 1000 AS step,
        random() AS loss, random() AS accuracy, random() AS f1""",
}


def main() -> None:
    print("| table | MB | seconds | CPU seconds | peak MiB |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "table.csv")
        for name, columns in SHAPES.items():
            duckdb.sql(f"SELECT {columns} FROM range(1000000) AS _(i)").write_csv(str(table))
            seconds, cpu, memory = measure(["import", str(table), "--name", "large"], Path(scratch, "store"))
            print(
                f"| {name} | {table.stat().st_size / 1e6:.0f} | {seconds:.1f} | {cpu:.1f} | {memory:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

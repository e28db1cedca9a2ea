"""All that should be known of Ablata on a GPU, in under 8 minutes, and in one file.

    python -m benchmarks.gpu_check [--output gpu-check.md]

Each part has a time limit, and one that fails or runs over doesn't keep the others from running. With
--rehearse it runs on a CPU, with fewer steps, which checks this script and nothing else.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.versus_tune import ABLATA, GPU, ROOT

END_SECONDS = 5
TESTS = [
    "tests/core/training",
    "tests/core/layers/test_kernels.py",
    "tests/studies/execution/test_gpus.py::test_a_real_gpu_passes",
]
STUDIES = {
    "sequences": {
        "extends": "task-ablation",
        "primary": ["test/nspp/accuracy", "pretrain/valid/loss"],
        "config": {
            "data": {"size": 20_000},
            "finetune": {"tasks": ["nspp"], "train": {"steps": 100}},
            "evaluation": {"items": 200, "loss_items": 200, "pool": 200},
        },
    },
    "integration": {
        "extends": "integrator",
        "primary": ["valid/accuracy@1", "valid/loss"],
        "config": {
            "data": {"valid": 100, "test": 10, "sympy": {"items": 0}},
            "decode": {"beams": [1], "train_items": 0},
        },
    },
}
"""The papers' own models and arms, for one seed."""
PATHS = """
SELECT study, device, versions->>'fast_path' AS fast_path, versions->>'fast_path_fault' AS fault, status,
       count(*) AS runs, round(avg(seconds), 1) AS seconds
FROM runs GROUP BY ALL ORDER BY ALL
"""


class Part(NamedTuple):
    title: str
    seconds: int
    """Its share of the time. It also gets what those before it have left over."""
    command: list[str]


def parts(folder: Path) -> Iterator[Part]:
    python, store = [sys.executable, "-u", "-m"], f"--store={folder / 'store'}"
    steps = 1000 if GPU else 2
    yield Part("Doctor", 35, [ABLATA, "doctor", store])
    tests = ["--numprocesses=4", *TESTS] if GPU else TESTS[-1:]
    yield Part("The GPU tests", 100, [*python, "pytest", "-q", "--tb=short", *tests])
    rates = ["--packs", "1", "8", "--plain", "stock", "best", "--steps=200"] if GPU else ["--steps=1"]
    yield Part("Steps a second", 90, [*python, "benchmarks.step", *rates])
    versus = ["--work", "sequences", "integrator", "--contenders", "ablata", "best", "--repeats=1"]
    versus += [f"--steps={steps}", "--sample-steps=200"]
    yield Part("Whole studies against Ray Tune", 135, [*python, "benchmarks.versus_tune", *versus])
    for name, study in STUDIES.items():
        config = study["config"] | {"train": {"steps": steps // 2, "eval_every": steps // 2}}
        (folder / f"{name}.yaml").write_text(json.dumps(study | {"name": name, "seeds": 1, "config": config}))
        shorter = [] if GPU or name != "sequences" else ["--set=config.finetune.train.steps=1"]
        yield Part(
            f"A short study of {name}", 50, [ABLATA, "run", str(folder / f"{name}.yaml"), store, *shorter]
        )
    yield Part("The path that each run took", 5, [ABLATA, "query", PATHS, store])


def run(part: Part, seconds: float) -> tuple[str, str]:
    """Its verdict and its output."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(part.command, cwd=ROOT, stdout=output, stderr=output, process_group=0)
        try:
            status = process.wait(seconds)
            verdict = f"failed with status {status}" if status else "passed"
        except subprocess.TimeoutExpired:
            verdict = "ran out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(END_SECONDS)
        output.seek(0)
        return verdict, output.read().strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--patience", type=float, default=1, help="multiplies the time limits")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    if not GPU and not options.rehearse:
        sys.exit("error: PyTorch finds no GPU here; `ablata doctor` says why")
    began, allowed, verdicts = time.monotonic(), 0.0, []
    with (
        tempfile.TemporaryDirectory(prefix="ablata-") as folder,
        options.output.open("w", buffering=1) as file,
    ):
        print("# GPU check" + ("" if GPU else ", rehearsed on a CPU"), file=file)
        for part in parts(Path(folder)):
            start, allowed = time.monotonic(), allowed + part.seconds * options.patience
            verdict, output = run(part, began + allowed - start)
            heading = f"{part.title}: {verdict}, in {time.monotonic() - start:.0f} s"
            print(f"\n## {heading}\n\n```\n{output}\n```", file=file)
            print(heading, flush=True)
            verdicts.append(verdict)
        print(f"\nAll took {time.monotonic() - began:.0f} s.", file=file)
    print(f"The figures are in {options.output}.")
    sys.exit(set(verdicts) != {"passed"})


if __name__ == "__main__":
    main()

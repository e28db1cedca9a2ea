"""What it costs to read a run's output, in time and memory.

python -m benchmarks.reading [--megabytes 200]
"""

import argparse
import itertools
import math
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from studies.logs.logbook import Logbook
from studies.logs.output import OutputReader
from studies.logs.patterns import compiled

PATTERN = "iter {step}: loss {loss}, time {ms}ms"
CHUNK_BYTES = 1 << 20


def _bar(step: int) -> str:
    bar = f"\rEpoch 3:  {step % 100}%|█████     | {step}/9999 [00:01<00:01, 4.9it/s, loss={1 / step:.3f}]"
    return bar if step % 1000 else f'{bar}{{"step": {step}, "loss": {1 / step}}}\n'


KINDS: dict[str, Callable[[int], str]] = {
    "a progress bar, with some JSON": _bar,
    "JSON on every line": lambda step: (
        f'{{"step": {step}, "loss": {1 / step}, "acc": {math.tanh(step):.4f}}}\n'
    ),
    "a Python dict on every line": lambda step: f"{ {'loss': 1 / step, 'epoch': step / 1000} }\n",
    "a pattern on every line": lambda step: f"iter {step}: loss {1 / step:.4f}, time {step % 97}.25ms\n",
    "plain text": lambda step: f"[INFO] loaded the shard data/part-{step:08}.bin\n",
}


def measure(path: Path) -> None:
    """In a process of its own, for its peak memory."""
    logbook, reader = Logbook(), OutputReader(compiled([PATTERN]), {})
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    with path.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES):
            logbook.add_all(reader.feed(chunk))
    logbook.add_all(reader.feed(b"", is_last=True))
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{seconds:5.2f} s of CPU, {(peak - before) / 1024:3.0f} MB more, {len(logbook.points()):7,} points"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--file", type=Path, help="measure this output instead")
    options = parser.parse_args()
    if options.file:
        measure(options.file)
        return
    for name, line in KINDS.items():
        with tempfile.NamedTemporaryFile("w", newline="", encoding="utf-8") as file:
            steps = itertools.count(1)
            while file.tell() < options.megabytes * 10**6:
                file.write("".join(map(line, itertools.islice(steps, 5000))))
            file.flush()
            print(f"{name:32}", end="", flush=True)
            subprocess.run([sys.executable, "-m", "benchmarks.reading", "--file", file.name], check=True)


if __name__ == "__main__":
    main()

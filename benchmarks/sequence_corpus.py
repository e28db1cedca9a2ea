"""Time the synthetic corpus: python benchmarks/sequence_corpus.py [--size N] [--threads N] [--stage]

It measures what `ablata data build` does or, with --stage, what a study's data stage does. The digest covers
terms, labels and complexity, so runs with other thread counts or on other machines can be compared.
"""

import argparse
import hashlib
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from core.sequences.data.arrays import CLASSES, Sequences, load_splits
from core.sequences.data.corpus import build_corpus
from core.sequences.data.parquet import write_corpus
from core.sequences.data.settings import PAPER_SIZE, DataSettings
from core.sequences.data.stage import prepare


def build(settings: DataSettings, threads: int, stage: bool, folder: Path) -> list[Sequences]:
    if stage:
        run = SimpleNamespace(dir=folder, inputs={}, threads=threads, progress=lambda *_: None)
        prepare(settings.model_dump(), run)
        return list(load_splits(folder).values())
    corpus = build_corpus(settings, threads)
    write_corpus(corpus, folder / "corpus.parquet")
    return [corpus.sequences]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=PAPER_SIZE)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--stage", action="store_true")
    options = parser.parse_args()

    with TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        parts = build(DataSettings(size=options.size), options.threads, options.stage, Path(folder))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        written = sum(path.stat().st_size for path in Path(folder).iterdir())
        digest = hashlib.sha256()
        for part in parts:
            for array in vars(part).values():
                digest.update(array.data)
        shares = sum((part.labels == 1).sum(0) for part in parts) / options.size

    print(f"{options.size:,} sequences, {options.threads} threads: {wall:.1f} s, {cpu:.1f} s of CPU")
    print(f"peak memory {peak / 1e9:.2f} GB, files {written / 1e9:.2f} GB, digest {digest.hexdigest()[:16]}")
    print(", ".join(f"{name} {share:.1%}" for name, share in zip(CLASSES, shares, strict=True)))


if __name__ == "__main__":
    main()

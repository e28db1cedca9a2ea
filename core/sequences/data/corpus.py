"""The synthetic corpus: batches of formulas, merged into distinct sequences and split.

Each batch has its own random stream and batches are merged in order, so the corpus does not depend on the
number of threads, and a smaller corpus's sequences are the first of a larger one's.
"""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import numpy as np

from core.sequences.data.arrays import GRAMMAR_CLASSES, Sequences
from core.sequences.data.grammars import draw_sequences
from core.sequences.data.keys import synthetic_splits
from core.sequences.data.merging import Batch, Merger
from core.sequences.data.recurrent import draw_recurrences
from core.sequences.data.settings import DataSettings

BATCH = 8192
# Beyond this, threads only queue for the interpreter's lock.
MAX_THREADS = 4


@dataclass(frozen=True)
class Corpus:
    sequences: Sequences
    splits: np.ndarray
    """Places in SPLITS."""
    formulas: np.ndarray | None


def _batches(
    draw: Callable[[np.random.Generator, int], Batch], seed: int, stream: int, threads: int
) -> Generator[Batch, None, None]:
    """Endless batches, in order. Threads suffice, since NumPy does most of the work outside the lock."""
    rngs = (np.random.default_rng([stream, number, seed]) for number in count())
    if threads == 1:
        yield from (draw(rng, BATCH) for rng in rngs)
    with ThreadPoolExecutor(threads) as pool:
        ahead = deque(pool.submit(draw, next(rngs), BATCH) for _ in range(threads))
        for rng in rngs:
            ahead.append(pool.submit(draw, rng, BATCH))
            yield ahead.popleft().result()


def build_corpus(
    settings: DataSettings,
    threads: int = 1,
    progress: Callable[[int, int], None] = lambda *_: None,
    with_formulas: bool = True,
) -> Corpus:
    """`settings.size` sequences from the grammars and, if asked for, one grammar's share of recurrences."""
    total = settings.size + (settings.size // len(GRAMMAR_CLASSES) if settings.recurrences else 0)
    merger = Merger(total, with_formulas)
    for stream, (draw, limit) in enumerate([(draw_sequences, settings.size), (draw_recurrences, total)]):
        with closing(_batches(draw, settings.seed, stream, min(threads, MAX_THREADS))) as batches:
            while len(merger) < limit:
                merger.add(next(batches), limit)
                progress(len(merger), total)
    return Corpus(merger.sequences, synthetic_splits(merger.sequences.terms), merger.formulas)

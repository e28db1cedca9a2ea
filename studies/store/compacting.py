"""Compacts results while a study runs, so that a reader in mid-study has few files to fetch."""

import contextlib
import threading
from collections.abc import Iterator

from studies.store.index import Index

ROUND_SECONDS = 3.0
LEAST_RESULTS = 50
"""A reader fetches so many at once."""
MERGED_AT_ONCE = 4


class Compactor:
    """Merges as a counter carries: n results lie in about log n segments, and are copied about as often."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._levels: list[list[str]] = []
        """The segments that it has written, by how often they have been merged."""

    def round(self) -> None:
        loose = self._index.loose()
        segment = self._index.write_segment(loose) if len(loose) >= LEAST_RESULTS else None
        level = 0
        while segment is not None:
            if level == len(self._levels):
                self._levels.append([])
            self._levels[level].append(segment)
            if len(self._levels[level]) < MERGED_AT_ONCE:
                return
            segment, self._levels[level] = self._index.merge(self._levels[level]), []
            level += 1


@contextlib.contextmanager
def compacting(index: Index) -> Iterator[None]:
    """Meanwhile, a thread compacts what is added to `index.results`."""
    compactor, left = Compactor(index), threading.Event()

    def work() -> None:
        while not left.wait(ROUND_SECONDS):
            with contextlib.suppress(OSError):  # The next round takes what this one couldn't.
                compactor.round()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        left.set()
        thread.join()

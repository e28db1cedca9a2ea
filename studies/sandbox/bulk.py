"""The folders that a run's Pythons may read from directly, and their log of what they have read there."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from studies.sandbox.observer import Observer

EPOCH_BYTES = 8


class Bulk:
    def __init__(self, observer: Observer) -> None:
        self.logs = Path(f"{observer.root}.bulk")
        self._observer = observer
        self._numbers: dict[str, int] = {}
        """By place."""
        self._held: set[str] = set()
        self._epoch = 0
        self.logs.mkdir()
        self._epoch_file().write_bytes(bytes(EPOCH_BYTES))

    def _epoch_file(self) -> Path:
        return self.logs / "epoch"

    def grant(self, place: str) -> str | None:
        """For a folder in which the run has changed nothing. Gives the answer for the process."""
        observer = self._observer
        # A bundle has its own copies of some files, so only the worker can tell which one is meant.
        has_copies = place.removeprefix(observer.root) in _folders_of(observer.project.copied or frozenset())
        if has_copies or not (observer.counts(place) or place.startswith(f"{observer.own}/upstream")):
            return None
        self._held.add(place)
        return f"{self._numbers.setdefault(place, len(self._numbers))} {observer.on_disk(place)}"

    def revoke(self, place: str | None = None) -> None:
        """All folders, if this one is among them, or if none is named."""
        if self._held and (place is None or place in self._held):
            self._held.clear()
            self._epoch += 1
            with self._epoch_file().open("r+b") as file:
                file.write(self._epoch.to_bytes(EPOCH_BYTES))

    def files(self) -> Iterator[tuple[str, dict[str, int]]]:
        """Each folder's place, with each file's time of last change when it was read, or 0 for several."""
        found: dict[str, dict[str, int]] = defaultdict(dict)
        for log in set(self.logs.iterdir()) - {self._epoch_file()}:
            for entry in os.fsdecode(log.read_bytes().rstrip(b"\0") + b"\0").split("\0")[:-1]:
                # A process that is still running may be in the middle of its last entry.
                with suppress(ValueError):
                    number, name, changed = entry.split("/")
                    if found[number].setdefault(name, int(changed)) != int(changed):
                        found[number][name] = 0
        places = list(self._numbers)
        return ((places[int(number)], names) for number, names in found.items())


@functools.lru_cache(1)
def _folders_of(paths: frozenset[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths}

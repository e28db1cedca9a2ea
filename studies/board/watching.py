"""Keeps what was made from the store for as long as the store is unchanged."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import pyarrow as pa

from core.errors import InputError
from studies.store import presence
from studies.store.files import DamagedFileError
from studies.store.running import ALIVE_SECONDS
from studies.store.store import Store

T = TypeVar("T")

UNREADABLE = (OSError, InputError, DamagedFileError, pa.ArrowException)


def fingerprint(store: Store) -> int:
    """Changes with all that a reader can see."""
    files = store.disk
    beats = [
        (name, entry) for name, entry in files.list("running").items() if files.age(entry) <= ALIVE_SECONDS
    ]
    listed = (frozenset(files.list(folder)) for folder in ("studies", "results"))
    return hash((*listed, frozenset(beats), frozenset(presence.signs(files, presence.DRIVERS))))


class Kept(Generic[T]):
    """A value that is made again when its version changes, but with rests: a study may need the cores."""

    def __init__(self, make: Callable[[], T], longest_rest: float) -> None:
        self._make, self._longest_rest, self._lock = make, longest_rest, threading.Lock()
        self._made: tuple[Hashable, T] | None = None
        self._rests_until = 0.0

    def get(self, version: Hashable) -> T:
        with self._lock:
            if self._made is None or (self._made[0] != version and time.monotonic() >= self._rests_until):
                start = time.thread_time()
                self._made = version, self._make()
                self._rests_until = time.monotonic() + min(
                    4 * (time.thread_time() - start), self._longest_rest
                )
            return self._made[1]

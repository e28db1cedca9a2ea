"""What the driver needs from a source of work. Importing this module doesn't import Ray."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

STOPPING = threading.Event()
"""In a worker: the driver asks all work to checkpoint and end."""
DRAINING = threading.Event()
"""In a worker: its node is to be taken away, and it gets no more work."""


class ClusterError(Exception):
    """The cluster can't do what was asked. The message names the cause in one line."""


class UnfitError(Exception):
    """Raised by a piece of work: this worker can do none, though others may."""


def last_line(error: object) -> str:
    """Where Ray, Slurm and Python put the cause."""
    lines = str(error).strip().splitlines()
    return lines[-1].strip()[:300] if lines else type(error).__name__


@dataclass(frozen=True)
class Resources:
    """What one worker holds, or what one node has."""

    cpus: float = 1
    gpus: float = 0

    def __str__(self) -> str:
        return f"{self.cpus:g} CPUs" + (f" and {self.gpus:g} GPUs" if self.gpus else "")

    def copies_in(self, nodes: Sequence["Resources"]) -> int:
        """How many workers of this size the nodes hold at once."""
        return sum(self._copies_on(node) for node in nodes)

    def _copies_on(self, node: "Resources") -> int:
        by_cpu = math.floor(node.cpus / self.cpus + 1e-9)
        if not self.gpus:
            return by_cpu
        # A fraction of a GPU can't be pieced together from two.
        by_gpu = node.gpus // self.gpus if self.gpus >= 1 else node.gpus * math.floor(1 / self.gpus + 1e-9)
        return min(by_cpu, int(by_gpu))


class Demand(NamedTuple):
    ready: int
    """How many more workers could start now."""
    later: int
    """How many more could once the work in hand is done."""


class Source(Protocol):
    """All methods are called from one thread. A piece of work is pickled, and called in a worker."""

    @property
    def finished(self) -> bool:
        """True ends all workers, busy or not."""

    @property
    def stopping(self) -> bool:
        """True sets `STOPPING` in all workers."""

    def tick(self, nodes: Sequence[Resources]) -> None:
        """Called several times a second, with the nodes that are alive."""

    def demand(self) -> Mapping[Resources, Demand]:
        """The work that waits, by the size of worker that it needs."""

    def take(self, size: Resources, free_workers: int) -> Callable[[], Any] | None:
        """Work for one worker, if any is ready. `free_workers` of its size, itself included, will ask."""

    def warm_up(self, size: Resources) -> Callable[[], Any]:
        """What a new worker can usefully do while it waits."""

    def complete(self, work: Callable[[], Any], outcome: Any) -> bool:
        """Take what the work returned. False has the same worker do it again."""

    def give_back(self, work: Callable[[], Any], cause: str) -> None:
        """The worker is unfit, and hasn't begun."""

    def lose(self, work: Callable[[], Any], cause: str, may_go_on: bool = False) -> None:
        """The worker died on this work; or it can't be reached, and `may_go_on` with it."""

"""Which runs of a pack on a GPU get another try, since the fault may not be theirs.

A kernel's fault spoils CUDA for its whole process, so no fallback within that process can mend it. The run
goes on from its checkpoint in a new one: first alone, and if it fails there too, without the fast path.
"""

import re
from collections import defaultdict

from core.training.settings import FAST_PATH, NO_FAST_PATH, PLAIN
from studies.plan.plan import Task
from studies.store.divergence import DIVERGED, EXCEPTIONS
from studies.store.records import Record

LARGEST_PACK = 8
"""Eight streams fill a GPU even with the smallest models."""
USABLE_GPU_MEMORY = 0.8
NO_MEMORY = re.compile(
    r"out of memory|OutOfMemory|MemoryError|_ALLOC_FAILED|cublasCreate|can't allocate memory|by SIGKILL"
)
"""In the words of PyTorch, CUDA, cuBLAS, cuDNN, Python and Ray; and what Linux does about it."""
OWN_FAULTS = ("InputError", "the metric", DIVERGED, *EXCEPTIONS)
"""A second try at a run that diverged would also favour arms that are nearly unstable."""


class SecondTries:
    def __init__(self) -> None:
        self._limits: dict[str, int] = defaultdict(lambda: LARGEST_PACK)
        self._alone: set[str] = set()
        self.plain: dict[str, str] = {}
        """The runs that go without the fast path, each with the cause."""

    def pack_limit(self, task: Task) -> int:
        return 1 if task.run_id in self._alone else self._limits[task.stage.shown_as]

    def variables(self, task: Task) -> dict[str, str]:
        return {NO_FAST_PATH: self.plain[task.run_id]} if task.run_id in self.plain else {}

    def measured(self, task: Task, share: float) -> None:
        """Of its worker's GPU memory, for one run."""
        self._limit(task, int(USABLE_GPU_MEMORY / (share or 1e-9)))

    def needs_room(self, task: Task, pack: int, cause: str) -> bool:
        """If so, its stage's packs are halved."""
        if is_short := pack > 1 and bool(NO_MEMORY.search(cause)):
            self._limit(task, pack // 2)
        return is_short

    def _limit(self, task: Task, most: int) -> None:
        self._limits[task.stage.shown_as] = max(1, min(self._limits[task.stage.shown_as], most))

    def grant(self, task: Task, pack: int, failure: Record) -> bool:
        cause = (failure.error or "").partition("\n")[0]
        if self.needs_room(task, pack, cause):
            return True
        if cause.startswith(OWN_FAULTS):
            return False
        if pack == 1:
            if failure.versions.get(FAST_PATH, PLAIN) == PLAIN or task.run_id in self.plain:
                return False
            self.plain[task.run_id] = cause
        self._alone.add(task.run_id)
        return True

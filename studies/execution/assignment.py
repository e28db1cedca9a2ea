"""What goes to a worker, and what comes back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cluster.work import Resources
from studies.plan.plan import Task
from studies.plan.schedule import Pause
from studies.store.records import Record


@dataclass(frozen=True, eq=False)
class Assignment:
    """One run, or a pack of runs that share a GPU."""

    store: str
    driver: str
    sign: str | None
    """A file that the driver keeps in the store, where the worker may be on another machine."""
    bundle: str | None
    """None where it is the one that the worker itself runs from."""
    size: Resources
    threads: int
    tasks: tuple[Task, ...]
    data: dict[str, tuple[str, str]]
    """The anchor and the path of each declared file, by its path as the study writes it."""
    pauses: dict[str, Pause]
    stand_ins: dict[str, dict[str, str]]
    """For the runs and their needs: the reads that the user has accepted, by those that they replace."""
    decisive: tuple[str, ...]
    """Names or patterns of the metrics without which a run has no result. Empty for all."""
    needed: tuple[Record, ...] = ()
    """The results that its runs need, which a listing on NFS may not show yet."""
    variables: dict[str, str] = field(default_factory=dict)
    """For the environment of its runs."""
    is_in_foreground: bool = False
    """Its run has the terminal, as under `ablata debug`."""

    def __call__(self) -> "list[Outcome]":
        from studies.execution.worker import execute

        return execute(self)


class Outcome(NamedTuple):
    """With neither a record nor a fault, the run was stopped."""

    run_id: str
    record: Record | None = None
    was_stored: bool = False
    """The record was there before this attempt began."""
    lost: str | None = None
    """A fault outside the run, so that it is tried again."""
    damaged: str | None = None
    """The run that it needs and that is damaged."""
    waiting: str | None = None
    """Why its result can't be stored yet. The worker keeps it, and tries again when given the same work."""
    gpu_share: float = 0.0
    """The part of the GPU's memory that its whole pack took."""
    warnings: tuple[str, ...] = ()

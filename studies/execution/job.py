"""What goes to a worker, and what comes back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from cluster.work import Resources
from studies.plan.plan import Task
from studies.store.records import Record

if TYPE_CHECKING:
    from studies.shipping.site import Site


class Pause(NamedTuple):
    """End the attempt once this curve has reached this step."""

    metric: str
    step: int


@dataclass(frozen=True, eq=False)
class Job:
    """One run, or a pack of runs that share a GPU."""

    store: str
    driver: str
    folder: Path
    size: Resources
    threads: int
    tasks: tuple[Task, ...]
    pauses: dict[str, Pause] = field(default_factory=dict)
    site: "Site | None" = None
    """Set where the worker may be on another machine than the driver."""

    def __call__(self) -> "Report":
        from studies.execution.worker import execute

        return self.site.execute(self) if self.site else execute(self)


class Outcome(NamedTuple):
    run_id: str
    status: Literal["done", "failed", "paused", "stopped", "lost", "out of memory", "damaged input"]
    """`lost` is for a fault outside the run, such as a store that can't be reached."""
    record: Record | None = None
    metrics: dict[str, float] = {}  # noqa: RUF012 (never changed)
    detail: str = ""
    """The fault, or the id of the damaged run."""


class Report(NamedTuple):
    outcomes: list[Outcome]
    reusable: bool = True
    """False where the run left something in the worker that can't be undone."""
    gpu_share: float = 0.0
    """The part of the GPU's memory that each run of the pack took."""
    warnings: tuple[str, ...] = ()


def stop_request(driver: str) -> str:
    """The file by which a driver asks its workers to checkpoint and stop."""
    return f"stopping/{driver}"

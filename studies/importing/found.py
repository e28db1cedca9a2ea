"""What every reader gives: runs with their settings, and their values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from core.workload import Direction
from studies.store.manifest import Status

POINTS = pa.schema(
    [("run", pa.int64()), ("step", pa.int64()), ("metric", pa.string()), ("value", pa.float64())]
)
"""`run` is a place in `Foreign.runs`. A point without a step is a final value."""


@dataclass(frozen=True)
class Choices:
    """What the user has said about the source's columns or settings."""

    arms: Sequence[str] = ()
    seed: str | None = None
    metrics: Sequence[str] = ()
    step: str | None = None


@dataclass(slots=True)
class ForeignRun:
    settings: dict[str, Any]
    """By dotted key, with the seed among them."""
    status: Status = "done"
    error: str | None = None
    seconds: float | None = None
    folder: str | None = None


@dataclass
class Foreign:
    runs: list[ForeignRun]
    points: pa.Table
    place: Callable[[int], str]
    """Where a run is in the source, for a message."""
    directions: dict[str, Direction] = field(default_factory=dict)
    space: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The dimensions of a search, where the source knows them."""
    notes: list[str] = field(default_factory=list)
    """What was guessed or left out."""


def points_of(rows: Iterable[tuple[int, int | None, str, float]]) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)) or [() for _ in POINTS], schema=POINTS)

"""A run's curves and results, gathered from all the ways in which it logs.

Each source keeps its own series, since one may count epochs and another batches. Where several have a name,
the first `Kind` counts.
"""

import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from core.workload import Direction
from studies.store.records import Point, Record

Value = float | str | None
"""A text stands for what isn't one number, and None for a printed null."""
Stop = Sequence[tuple[str, Direction, float]]

EPOCH = "epoch"
COUNTERS = (
    "step", "global_step", "trainer/global_step", "_step", "iteration", "iter", "iter_num",
    "training_iteration", EPOCH,
)  # fmt: skip
"""The first of these in an entry is its step."""
MAX_NAMES = 5_000
HOLDS_A_TIME = re.compile(r"\d\d[-:_]\d\d|\d{6}")


class Kind(IntEnum):
    RUN = 0
    DICTS = 1
    WANDB = 2
    MLFLOW = 3
    CSV = 4
    EVENTS = 5
    PATTERNS = 6


TITLES = ("run.log", "its printed dicts", "wandb.log", "MLflow", "metrics.csv", "its event files", "`read`")


class LogSource(NamedTuple):
    kind: Kind
    folder: str = ""


class LogEntry(NamedTuple):
    """Values that were logged together."""

    source: LogSource
    values: Mapping[str, Value]
    step: float | None = None
    """As it was logged: it may be a fraction, or start again with each epoch."""
    epoch: Value = None


def entry_of(source: LogSource, values: Mapping[str, Value]) -> LogEntry:
    """With its step taken from among the values."""
    for name in COUNTERS:
        if isinstance(step := values.get(name), float):
            rest = {other: value for other, value in values.items() if other != name}
            return LogEntry(source, rest, step, values.get(EPOCH))
    return LogEntry(source, values)


class LogSeries:
    """One name from one source. Its steps only rise, so that its last point is its result."""

    def __init__(self, source: LogSource, offset: int) -> None:
        self.source, self.offset = source, offset
        self.points: dict[int, float] = {}
        self.last: Value = None
        self.step = 0
        self.is_numbered = self.has_gaps = False
        self._place: tuple[float, Value] | None = None

    def go_on_from_a_checkpoint(self) -> None:
        """Steps may go back once, to be done again."""
        self._place, self.offset = None, self.offset_after_a_checkpoint

    @property
    def offset_after_a_checkpoint(self) -> int:
        """Where the logged steps don't tell which points are done again, all new ones come after the old."""
        return self.step + 1 if self.is_numbered and self.offset else self.offset

    def next_step(self, entry: LogEntry) -> int | None:
        """None for a last word after a curve."""
        if entry.step is None:
            return None if self.is_numbered else self.offset + 1
        if entry.source.kind is Kind.RUN:
            return int(entry.step)
        if self._place == (entry.step, entry.epoch):
            return self.step
        offset = self.offset if self.is_numbered or not self.points else 0
        step = math.ceil(entry.step) + offset
        return step if self._place is None else max(step, self.step + 1)

    def add(self, entry: LogEntry, step: int | None, value: Value) -> None:
        if value is None:
            # JSON has no NaN. But a null before the first number means "not measured here".
            self.has_gaps = self.has_gaps or self.last is None
            self.last = self.last if self.has_gaps else math.nan
            return
        self.last = value
        if step is None or isinstance(value, str):
            return
        if entry.step is None:
            self.offset = step
        else:
            if not self.is_numbered:
                self.points = {}
            self.is_numbered, self._place = True, (entry.step, entry.epoch)
            self.offset = step - math.ceil(entry.step)
        self.points[step], self.step = value, step

    @property
    def is_curve(self) -> bool:
        return self.is_numbered or self.offset > 1


class Logbook:
    """`points` and `clock` may be asked for from another thread."""

    def __init__(self, stop: Stop = ()) -> None:
        self.warnings: dict[str, None] = {}
        self.is_past_stop = False
        """Something was logged beyond the stopping point, and is left out."""
        self._stop = stop
        self._stopped_at: dict[LogSource, int] = {}
        self._series: dict[tuple[LogSource, str], LogSeries] = {}
        self._named: tuple[int, dict[str, list[LogSeries]]] = (0, {})
        self._earlier: dict[str, dict[int, float]] = defaultdict(dict)
        self._checkpoint = Record(run_id="", status="checkpoint")
        self._times: dict[LogSource, dict[int, float]] = defaultdict(dict)

    def restore(self, record: Record, points: Iterable[Point]) -> None:
        """From a checkpoint."""
        for step, name, value in points:
            self._earlier[name][step] = value
        self._checkpoint = record

    def go_on_from_a_checkpoint(self) -> None:
        for series in self._series.values():
            series.go_on_from_a_checkpoint()

    def add(self, entry: LogEntry) -> int | None:
        """Gives the step that it has in the curves."""
        source, reached = entry.source, None
        if entry.step is not None and not -(2**63) <= entry.step < 2**63:
            self.warnings[
                f"the step {entry.step:.0f} isn't a number of 64 bits, so its point is left out"
            ] = None
            entry = entry._replace(step=None)
        if source.kind is not Kind.RUN and not self._has_room_for(entry):
            self.warnings[f"{TITLES[source.kind]}: over {MAX_NAMES:,} names were taken for data"] = None
            return None
        stopped_at = self._stopped_at.get(source)
        for name, value in entry.values.items():
            if (series := self._series.get((source, name))) is None:
                offset = self._checkpoint.offsets.get(f"{source.kind.name}:{name}", 0)
                series = self._series[source, name] = LogSeries(source, offset)
            step = series.next_step(entry)
            if step is not None and stopped_at is not None and step > stopped_at:
                self.is_past_stop = True
                continue
            series.add(entry, step, value)
            reached = reached if step is None else step
        if reached is not None:
            self._times[source][reached] = time.time()
            if self._stop and stopped_at is None and self._meets_stop(entry, reached):
                self._stopped_at[source] = reached
        return reached

    def _has_room_for(self, entry: LogEntry) -> bool:
        """A script may print its predictions, each under an item's id."""
        if len(self._series) + len(entry.values) <= MAX_NAMES:
            return True
        return all((entry.source, name) in self._series for name in entry.values)

    def add_all(self, entries: Iterable[LogEntry]) -> None:
        for entry in entries:
            self.add(entry)

    def _meets_stop(self, entry: LogEntry, step: int) -> bool:
        values = {"step": step, "training_iteration": step, EPOCH: entry.epoch, **entry.values}
        return any(
            value <= limit if direction == "min" else value >= limit
            for name, direction, limit in self._stop
            if isinstance(value := values.get(name), float | int)
        )

    @property
    def has_met_stop(self) -> bool:
        return bool(self._stopped_at)

    def _by_name(self) -> dict[str, list[LogSeries]]:
        """The series of each name, the one that counts first."""
        known = self._series.copy() if len(self._series) != self._named[0] else None
        if known is not None:
            folders: dict[tuple[Kind, str], dict[str, LogSeries]] = defaultdict(dict)
            for (source, name), series in known.items():
                folders[source.kind, name][source.folder] = series
            named = defaultdict(list)
            for (_, name), found in sorted(folders.items(), key=lambda item: item[0][0]):
                for prefix, series in zip(_prefixes(list(found)), found.values(), strict=True):
                    if prefix is not None:
                        named[prefix + name].append(series)
            self._named = len(known), dict(named)
        return self._named[1]

    def curve(self, name: str) -> LogSeries | None:
        return next((series for series in self._by_name().get(name, ()) if series.is_curve), None)

    def points(self) -> list[Point]:
        curves = {name: dict(points) for name, points in self._earlier.items()}
        for name, found in self._by_name().items():
            if series := next((series for series in found if series.is_curve), None):
                curves[name] = curves.get(name, {}) | series.points.copy()
        return sorted((step, name, value) for name, curve in curves.items() for step, value in curve.items())

    def clock(self) -> list[tuple[int, float]]:
        """When each step was logged, by the source that has the most."""
        times = max((times.copy() for times in self._times.copy().values()), key=len, default={})
        return sorted((dict(self._checkpoint.clock) | times).items())

    def offsets(self) -> dict[str, int]:
        """By how much stored steps run ahead of logged ones."""
        own = {
            f"{source.kind.name}:{name}": one.offset_after_a_checkpoint
            for (source, name), one in self._series.items()
        }
        return {key: offset for key, offset in (self._checkpoint.offsets | own).items() if offset}

    def results(self, returned: Mapping[str, float | str] | None = None) -> dict[str, float | str]:
        """Each name's last value. What a function has returned stands in place of its `run.log`."""
        found: dict[str, float | str] = {}
        if returned is None:
            found |= {
                name: curve[max(curve)] for name, curve in self._earlier.items() if name not in COUNTERS
            }
            found |= self._checkpoint.values
        for name, all_series in self._by_name().items():
            for series in reversed(all_series):
                kind = series.source.kind
                is_replaced = kind is Kind.RUN and returned is not None
                is_count = name in COUNTERS and kind > Kind.DICTS
                if series.last is not None and not is_replaced and not is_count:
                    found[name] = series.last
        return found | dict(returned or {})

    def incidental(self, returned: Mapping[str, float | str] | None) -> set[str]:
        """The names that were only found beside the run's main way of reporting."""
        kinds = {name: found[0].source.kind for name, found in self._by_name().items()}
        main = Kind.RUN if returned is not None else min(kinds.values(), default=None)
        return {name for name, kind in kinds.items() if kind not in (main, Kind.PATTERNS)} - set(
            returned or ()
        )

    def from_patterns(self) -> list[str]:
        names = (name for name, found in self._by_name().items() if found[0].source.kind is Kind.PATTERNS)
        return sorted({*names, *self._checkpoint.read_names})

    def disagreements(self) -> list[str]:
        return [
            f"{TITLES[first.source.kind]} and {TITLES[other.source.kind]} end on different values of"
            f" {name!r}; the former counts"
            for name, (first, *others) in self._by_name().items()
            for other in others
            if name not in COUNTERS and not _agree(first.last, other.last)
        ]


def _prefixes(folders: list[str]) -> list[str | None]:
    """What tells one name's series in several folders apart, as Keras's `train/` and `validation/`."""
    if len(folders) == 1:
        return [""]
    top = os.path.commonpath(folders)
    prefixes: list[str | None] = []
    for number, folder in enumerate(folders, 1):
        own = folder.removeprefix(top).strip("/")
        if HOLDS_A_TIME.search(own):
            # It differs from run to run. Within another writer's folder, it is the copy of `add_hparams`.
            prefixes.append(None if top in folders else f"writer-{number}/")
        else:
            prefixes.append(f"{own}/" if own else "")
    return prefixes


def _agree(a: Value, b: Value) -> bool:
    """Within the rounding of whichever was printed shorter."""
    if not isinstance(a, float) or not isinstance(b, float) or (math.isnan(a) and math.isnan(b)):
        return True
    rounded = (round(a, places) == b or round(b, places) == a for places in range(1, 8))
    return math.isclose(a, b, rel_tol=1e-3) or any(rounded)

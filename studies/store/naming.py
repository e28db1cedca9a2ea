"""The name that a run's metric goes by in a study: the one rule for tables, searches and directions.

A value of `each` is always in front: `a/loss`. A stage that a later one needs adds its own name too,
`pretrain/loss`, unless it is known to be the only stage with that metric.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol


class Reporter(Protocol):
    @property
    def stage(self) -> str: ...
    @property
    def prefix(self) -> str: ...
    @property
    def final(self) -> bool: ...


class Reported(NamedTuple):
    stage: str
    prefix: str
    final: bool
    metric: str


def openings(run: Reporter) -> list[str]:
    """What may stand before a run's own name for a metric: in full, and then where that is clear enough."""
    return [run.prefix] if run.final else [f"{run.stage}/{run.prefix}", run.prefix]


def shown_names(reported: Collection[Reported]) -> dict[Reported, str]:
    stages = defaultdict(set)
    for one in reported:
        stages[one.prefix + one.metric].add(one.stage)
    # Until a last stage has reported, it may yet use any name that has no prefix.
    has_ended = any(one.final for one in reported)
    names = {}
    for one in reported:
        is_clear = len(stages[one.prefix + one.metric]) == 1 and (one.prefix or has_ended)
        names[one] = openings(one)[-1 if is_clear else 0] + one.metric
    return names


def own_name(run: Reporter, shown: str) -> str | None:
    """What a run itself would call a metric of this name, if it can be that run's."""
    return next((shown.removeprefix(start) for start in openings(run) if shown.startswith(start)), None)


def shorter_names(shown: str) -> Iterator[str]:
    """The name, and then without each part that a stage or `each` may have put in front."""
    parts = shown.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))

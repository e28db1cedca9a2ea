"""Whether less or more of a metric is better."""

from collections.abc import Mapping
from typing import TypeVar

from core.workload import Direction
from studies.store.naming import shorter_names
from studies.workloads import is_registered, registered

Value = TypeVar("Value")


def declared_for(metric: str, declared: Mapping[str, Value]) -> Value | None:
    """What a study says of `loss` also holds for `a/loss`."""
    return next((declared[name] for name in shorter_names(metric) if name in declared), None)


def direction_of(metric: str, declared: Mapping[str, Direction], workload: object) -> Direction | None:
    """As the study says, or else its workload."""
    if direction := declared_for(metric, declared):
        return direction
    return registered(str(workload)).direction(metric) if is_registered(workload) else None

"""The keys of a study that say how its results are read. None of them is part of a run's recipe."""

from typing import Any

from core.errors import InputError
from core.workload import Direction
from studies.spec.model import StudySpec
from studies.store.directions import direction_of


def reading_fields(spec: StudySpec) -> dict[str, Any]:
    """As a `Manifest` has them."""
    return {
        "primary": spec.primary,
        "directions": spec.directions,
        "margins": {name: metric.margin for name, metric in spec.metrics.items() if metric.margin},
        "formats": {name: metric.format for name, metric in spec.metrics.items() if metric.format},
        "labels": spec.labels,
        "published": spec.published,
        "select": selection(spec),
        "across": spec.across,
    }


def selection(spec: StudySpec) -> tuple[str, Direction] | None:
    if spec.select is None:
        return None
    if (direction := direction_of(spec.select, spec.directions, spec.workload)) is None:
        raise InputError(
            f"`select` needs to know what is best: add `metrics: {{{spec.select}: min}}`, or max"
        )
    return spec.select, direction

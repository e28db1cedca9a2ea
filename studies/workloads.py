"""The built-in workloads, by name."""

from pkgutil import resolve_name

from core.workload import Direction, Workload
from studies.store.manifest import Manifest

BUILT_IN = {
    "sequences": "core.sequences.workload:WORKLOAD",
    "integration": "core.integration.workload:WORKLOAD",
}


def built_in(name: str) -> Workload:
    return resolve_name(BUILT_IN[name])


def direction(manifest: Manifest, metric: str) -> Direction | None:
    """Whether less or more of a metric is better, where the study or its workload says so."""
    # A stage or a value of `each` may have put its name in front.
    parts = metric.split("/")
    for name in ("/".join(parts[start:]) for start in range(len(parts))):
        if name in manifest.directions:
            return manifest.directions[name]
    return built_in(manifest.workload).direction(metric) if manifest.workload in BUILT_IN else None

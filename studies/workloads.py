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
    if metric in manifest.directions:
        return manifest.directions[metric]
    return built_in(manifest.workload).direction(metric) if manifest.workload in BUILT_IN else None

"""The nodes that an autoscaler may add. Ray's own don't publish that, so their settings are read."""

import contextlib
import os
from collections import Counter
from pathlib import Path
from typing import Any

from cluster import ray_private
from cluster.nodes import size_of
from cluster.work import Resources

LAUNCHER_SETTINGS = "~/ray_bootstrap_config.yaml"
"""Where `ray up` leaves its file on the head."""
MOST_OF_A_TYPE = 1000
"""KubeRay writes "no limit" as two billion."""


def with_nodes_to_come(alive: list[Resources]) -> list[Resources]:
    possible: Counter[Resources] = Counter()
    for node_type in _settings().get("available_node_types", {}).values():
        possible[size_of(node_type.get("resources", {}))] += min(
            node_type.get("max_workers", 0), MOST_OF_A_TYPE
        )
    return [*alive, *(possible - Counter(alive)).elements()]


def _settings() -> dict[str, Any]:
    name, namespace = os.environ.get("RAY_CLUSTER_NAME"), os.environ.get("RAY_CLUSTER_NAMESPACE")
    # There is no file on a cluster started by hand, and only an autoscaled head may ask Kubernetes.
    with contextlib.suppress(OSError):
        if name and namespace:
            return kuberay_settings(ray_private.kuberay_cluster(namespace, name))
        from ruamel.yaml import YAML

        return YAML(typ="safe").load(Path(LAUNCHER_SETTINGS).expanduser()) or {}
    return {}


def kuberay_settings(ray_cluster: dict[str, Any]) -> dict[str, Any]:
    scales = ray_cluster["spec"].get("enableInTreeAutoscaling")
    return ray_private.kuberay_settings(ray_cluster) if scales else {}

"""What the connected cluster has."""

import ray

from cluster.work import Resources


def alive_nodes() -> list[Resources]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Resources(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes]

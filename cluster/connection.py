"""Connects to the cluster that a study runs on. Importing this module doesn't import Ray."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cluster.local import local_cluster
from cluster.work import Resources


@dataclass(frozen=True)
class Cluster:
    spare_requests: int
    """How many workers to ask for beyond those that fit now."""

    def possible_nodes(self) -> list[Resources]:
        from cluster.nodes import alive_nodes

        return alive_nodes()


@contextmanager
def connection(address: str | None, packages: Sequence[str]) -> Iterator[Cluster]:
    with local_cluster(runtime_env={"pip": list(packages)} if packages else None):
        yield Cluster(spare_requests=0)

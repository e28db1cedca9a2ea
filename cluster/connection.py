"""Connects to the cluster that a study runs on. Importing this module doesn't import Ray."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cluster.local import local_cluster
from cluster.packages import VARIABLE as PACKAGES
from cluster.work import Resources

SPARE_REQUESTS = 32
"""An autoscaler sees this many waiting workers at a time, and more as those are placed."""


@dataclass(frozen=True)
class Cluster:
    spare_requests: int
    """How many workers to ask for beyond those that fit now."""

    def possible_nodes(self) -> list[Resources]:
        """Those that are alive, and those that an autoscaler may add."""
        from cluster.autoscaler import with_nodes_to_come
        from cluster.nodes import alive_nodes

        return with_nodes_to_come(alive_nodes()) if self.spare_requests else alive_nodes()


@contextmanager
def connection(
    address: str | None, packages: Sequence[str], archive: Path | None, warn: Callable[[str], None]
) -> Iterator[Cluster]:
    """Without an address, a cluster of this machine. Workers import from the zip `archive` first."""
    environment: dict[str, object] = {"env_vars": {PACKAGES: json.dumps(list(packages))}} if packages else {}
    if address is None:
        with local_cluster(runtime_env=environment or None):
            yield Cluster(spare_requests=0)
        return
    from cluster.attaching import attached

    with attached(address, environment | ({"working_dir": str(archive)} if archive else {}), warn):
        yield Cluster(SPARE_REQUESTS)

"""What the driver must know of machines other than its own: that they reach the store, and what they have."""

import functools
import time
from collections.abc import Collection
from typing import NamedTuple

from cluster.work import ClusterError, last_line
from core.errors import InputError
from studies.reads.contents import Contents
from studies.reads.digests import Hasher
from studies.reads.libraries import installed
from studies.reads.project import Project
from studies.store.files import Files

CHECK_SECONDS = 120
INSTALL_SECONDS = 1800
PATIENCE_SECONDS = 60
"""How long a worker waits for a store that is down or full, so that a short outage fails no run."""
RETRY_SECONDS = 2


class Survey(NamedTuple):
    reads: frozenset[tuple[str, str]]
    """Keys, each with every value that it has on some node."""
    versions: dict[str, str]
    """Of the libraries that all nodes have alike."""


def check_store(store: str, sign: str) -> None:
    """Raises unless this node can write to the very store in which the driver keeps the file `sign`."""
    try:
        files = Files(store)
        if not files.exists(sign):
            raise OSError("it doesn't hold what the driver wrote, so it isn't shared with this node")
        files.probe()
    except (OSError, InputError) as error:
        raise OSError(f"can't use the store {store}: {last_line(error)}") from None


def await_store(store: str, sign: str) -> OSError | None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            check_store(store, sign)
            return None
        except OSError as error:
            if time.monotonic() > deadline:
                return error
        time.sleep(RETRY_SECONDS)


def survey(
    store: str, sign: str, keys: Collection[str], libraries: Collection[str], installs: bool
) -> Survey:
    from cluster.nodes import ask_nodes

    question = functools.partial(_survey_this_node, store, sign, list(keys), list(libraries))
    answers, faults = ask_nodes(question, INSTALL_SECONDS if installs else CHECK_SECONDS)
    if faults:
        first, *others = sorted(faults)
        also = f" (other nodes that fail: {', '.join(others)})" if others else ""
        raise ClusterError(f"on the node {first}: {faults[first]}{also}")
    alike = set.intersection(*(set(answer.versions.items()) for answer in answers)) if answers else ()
    return Survey(frozenset().union(*(answer.reads for answer in answers)), dict(alike))


def _survey_this_node(store: str, sign: str, keys: list[str], libraries: list[str]) -> Survey:
    check_store(store, sign)
    contents = Contents(Project("/"), Hasher())
    reads = frozenset((key, contents.of(key)) for key in keys)
    contents.hasher.save()
    return Survey(reads, {name: version for name in libraries if (version := installed(name))})

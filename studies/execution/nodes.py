"""What the driver must know of machines other than its own: that they reach the store, and what they have."""

import functools
import logging
import time
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from cluster.work import ClusterError, Resources, last_line
from core.errors import InputError
from core.gpu_probe import CPU_BUILD
from studies.execution import gpus
from studies.execution.placement import takes_a_gpu
from studies.plan.plan import Plan
from studies.reads.contents import Contents
from studies.reads.digests import Hasher
from studies.reads.libraries import installed
from studies.reads.project import Project
from studies.store.files import Files

log = logging.getLogger(__name__)

CHECK_SECONDS = 120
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
    by_node, faults = ask_nodes(question, None if installs else CHECK_SECONDS)
    _refuse(faults)
    answers = by_node.values()
    alike = set.intersection(*(set(answer.versions.items()) for answer in answers)) if answers else ()
    return Survey(frozenset().union(*(answer.reads for answer in answers)), dict(alike))


def _refuse(faults: Mapping[str, str], advice: str = "") -> None:
    if faults:
        first, *others = sorted(faults)
        also = f" (other nodes that fail: {', '.join(others)})" if others else ""
        raise ClusterError(f"on the node {first}: {faults[first]}{advice}{also}")


def _survey_this_node(store: str, sign: str, keys: list[str], libraries: list[str], _: Resources) -> Survey:
    check_store(store, sign)
    contents = Contents(Project("/"), Hasher())
    reads = frozenset((key, contents.of(key)) for key in keys)
    contents.hasher.save()
    return Survey(reads, {name: version for name in libraries if (version := installed(name))})


def with_working_gpus(
    plan: Plan, nodes: Sequence[Resources], sign: str, is_local: bool
) -> Sequence[Resources]:
    """Tries each GPU that the study may take, and raises if one fails.

    Whoever installed PyTorch's CPU build on their own machine, and asks for no GPU, gets its cores instead.
    """
    from cluster.nodes import ask_nodes

    stages = [task.stage for task in plan.tasks.values() if takes_a_gpu(task.stage)]
    if not stages or not any(node.gpus for node in nodes):
        return nodes
    libraries = sorted({gpus.library_of(stage) for stage in stages})
    answers, faults = ask_nodes(functools.partial(_faulty_gpus, libraries, sign), 2 * CHECK_SECONDS)
    _refuse(faults)
    broken = {node: found[0] for node, found in answers.items() if found}
    if not broken:
        return nodes
    advice = ". To go on without, hide it with CUDA_VISIBLE_DEVICES, or give `resources: {gpus: 0}`"
    if not is_local:
        _refuse({node: gpu.complaint for node, gpu in broken.items()}, advice)
    (gpu,) = broken.values()
    if gpu.kind != CPU_BUILD or any(stage.resources and stage.resources.gpus for stage in stages):
        raise ClusterError(gpu.complaint + advice)
    log.warning("%s. The runs use the CPU.", gpu.complaint)
    return [Resources(node.cpus) for node in nodes]


def _faulty_gpus(libraries: Sequence[str], sign: str, node: Resources) -> list[gpus.Gpu]:
    return [gpu for name in libraries for gpu in gpus.faulty(gpus.visible(int(node.gpus)), name, sign)]

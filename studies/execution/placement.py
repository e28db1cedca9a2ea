"""How much of the cluster each run gets."""

import logging
from collections import Counter
from collections.abc import Sequence

from cluster.work import Resources
from core.errors import InputError
from core.workload import Stage
from studies.execution.gpus import ON_TORCH
from studies.plan.plan import Plan

log = logging.getLogger(__name__)

MOST_TRAINING_THREADS = 8
MOST_DATA_THREADS = 16
GPU_LIBRARIES = ON_TORCH | {"jax", "flax", "tensorflow", "keras", "cupy", "cuml", "paddle", "mxnet"}


def takes_a_gpu(stage: Stage) -> bool:
    """Where the cluster has any."""
    if stage.resources and stage.resources.gpus is not None:
        return stage.resources.gpus > 0
    return stage.kind == "train" and bool(stage.command or GPU_LIBRARIES.intersection(stage.libraries))


class Placement:
    def __init__(self, plan: Plan, nodes: Sequence[Resources]) -> None:
        """`nodes` has one entry for each node that the cluster has, or could add."""
        self._nodes = nodes
        self._has_gpus = any(node.gpus for node in nodes)
        self._node_cores = int(min((node.cpus for node in nodes if node.cpus >= 1), default=1))
        stages = Counter(task.stage.shown_as for task in plan.tasks.values() if task.stage.kind == "train")
        share = int(sum(node.cpus for node in nodes)) // max(stages.values(), default=1)
        if plan.study.spec.search or self._has_gpus:
            share = 1
        # The number of threads changes a sum's rounding, so new runs get as many as the stored ones had.
        self._threads = plan.versions.threads() or max(1, min(share, self._node_cores, MOST_TRAINING_THREADS))
        self._sizes: dict[object, Resources] = {}

    def size(self, stage: Stage) -> Resources:
        key = stage.kind, stage.libraries, stage.command, stage.resources
        if key not in self._sizes:
            self._sizes[key] = size = self._choose(stage)
            if not size.copies_in(self._nodes):
                largest = max(self._nodes, key=lambda node: (node.gpus, node.cpus))
                raise InputError(
                    f"resources: {stage.shown_as} asks for {size}, and the largest node has {largest}"
                )
        return self._sizes[key]

    def _choose(self, stage: Stage) -> Resources:
        asked = stage.resources
        gpus = asked.gpus if asked else None
        if gpus is None:
            gpus = int(self._has_gpus and takes_a_gpu(stage))
            if self._has_gpus and not gpus and stage.kind == "train":
                log.warning(
                    "The runs of %s see no GPU, since their code imports no library that is known to use one."
                    " If it does, give `resources: {gpus: 1}`.",
                    stage.shown_as,
                )
        return Resources(asked.cpus if asked else min(self._threads, self._node_cores), gpus)

    def threads(self, stage: Stage) -> int:
        """Data is prepared on all cores, since the runs that would use them are waiting for it."""
        if stage.kind == "data":
            return min(self._node_cores, MOST_DATA_THREADS)
        return max(1, int(stage.resources.cpus)) if stage.resources else self._threads

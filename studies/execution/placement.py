"""How much of the cluster each run gets."""

from collections import Counter
from collections.abc import Sequence

from cluster.work import Resources
from core.errors import InputError
from studies.plan.plan import Plan, Task

MOST_TRAINING_THREADS = 8
MOST_DATA_THREADS = 16


class Placement:
    def __init__(self, plan: Plan, nodes: Sequence[Resources]) -> None:
        """`nodes` has one entry for each node that the cluster has, or could add."""
        self._nodes = nodes
        self._has_gpus = any(node.gpus for node in nodes)
        self._node_cores = int(min((node.cpus for node in nodes if node.cpus >= 1), default=1))
        # From the whole study and not from what is left of it, since the number of threads changes a
        # sum's rounding, and a resumed run should end as an uninterrupted one does.
        stages = Counter(task.stage for task in plan.tasks.values() if task.kind == "train")
        share = int(sum(node.cpus for node in nodes)) // max(stages.values(), default=1)
        self._cores = (
            1 if plan.study.spec.search else max(1, min(share, self._node_cores, MOST_TRAINING_THREADS))
        )
        self._sizes: dict[object, Resources] = {}

    def size(self, task: Task) -> Resources:
        key = task.kind, task.program, task.resources
        if key not in self._sizes:
            self._sizes[key] = size = self._choose(task)
            if not size.copies_in(self._nodes):
                largest = max(self._nodes, key=lambda node: (node.gpus, node.cpus))
                raise InputError(
                    f"resources: {task.stage} asks for {size}, and the largest node has {largest}"
                )
        return self._sizes[key]

    def _choose(self, task: Task) -> Resources:
        asked = task.resources
        gpus = asked.gpus if asked else None
        if gpus is None:
            gpus = int(self._has_gpus and task.kind == "train" and task.program.can_use_gpu)
        return Resources(asked.cpus if asked else 1 if self._has_gpus else self._cores, gpus)

    def threads(self, task: Task) -> int:
        """Data is prepared on all cores, since the runs that would use them are waiting for it."""
        if task.kind == "data":
            return min(self._node_cores, MOST_DATA_THREADS)
        return max(1, int(self.size(task).cpus))

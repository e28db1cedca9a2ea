"""Checks a search before it starts, and says which stored suggestions are its own."""

from typing import Any

from core.errors import InputError
from studies.plan.digests import digest
from studies.plan.plan import Plan, Task
from studies.search.objective import refuse_test_metrics
from studies.spec import keys
from studies.spec.model import SearchSpec
from studies.store.manifest import Arm, SearchRecord
from studies.workloads import BUILT_IN


def identify_search(plan: Plan, spec: SearchSpec, arm: Arm) -> tuple[SearchRecord, list[Task]]:
    """The search's key, and the tasks of a sample trial.

    More trials, more seeds or another stopping rule continue a search. Another space, objective, sampler,
    data or source starts a new one, since the old suggestions answered another question.
    """
    if plan.stages.name in BUILT_IN:
        refuse_test_metrics(list(spec.objective))
    config = plan.design.configs[arm.name]
    sample = keys.overridden(config, _first_point(spec, plan.stages.resolved(config)))
    runs = plan.identify(arm.model_copy(update={"seeds": [0]}), plan.steps(arm.name, sample))
    tasks = [plan.tasks[run.run_id] for run in runs]
    question = spec.model_dump(include={"objective", "space", "sampler", "seed"})
    recipe = digest([question, list(spec.objective), arm.name, [run.recipe for run in runs]])
    source = digest([task.program.digests for task in tasks])
    key = digest([recipe, source])
    earlier = plan.previous_manifest.searches.get(arm.name) if plan.previous_manifest else None
    if earlier and earlier.recipe == recipe and (earlier.source == source or plan.accept_stale):
        key = earlier.key
    return SearchRecord(key=key, recipe=recipe, source=source, trials=[]), tasks * len(arm.seeds)


def _first_point(spec: SearchSpec, config: dict[str, Any]) -> dict[str, Any]:
    point: dict[str, Any] = {}
    for key, dimension in spec.space.items():
        for other in dimension.when:
            if other not in point and (other in spec.space or keys.lookup(config, other) is keys.MISSING):
                raise InputError(f"search.space.{key}.when names {other!r}, which is not set before it")
        point[key] = dimension.choices[0] if dimension.choices else dimension.low
    return point

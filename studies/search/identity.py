"""Checks a search before it starts, and says which stored suggestions are its own."""

import itertools
from collections.abc import Sequence
from typing import Any

from core.errors import InputError
from studies.plan.plan import Plan, Task
from studies.reads.digests import digest
from studies.search.suggestions import Suggestions
from studies.spec import keys
from studies.spec.model import SearchSpec
from studies.store.manifest import Arm


def identify_search(plan: Plan, spec: SearchSpec, arm: Arm) -> tuple[str, list[Task]]:
    """The search's recipe, and the tasks of a sample trial.

    More trials, more seeds or another stopping rule continue a search. Another space, objective, sampler or
    declared data starts a new one, since the old suggestions answered another question.
    """
    for metric in filter(plan.stages.workload.is_held_out, spec.objective):
        raise InputError(f"the objective {metric!r} isn't a validation metric; choose one, as valid/loss")
    config = plan.design.configs[arm.name]
    sample = keys.overridden(config, _first_point(spec, plan.stages.resolved(config)))
    runs = plan.identify(arm.model_copy(update={"seeds": [0]}), plan.stages_of(arm.name, sample))
    question = spec.model_dump(include={"objective", "space", "sampler", "seed"})
    recipe = digest([question, list(spec.objective), arm.name, [run.recipe for run in runs]])
    return recipe, [plan.tasks[run.run_id] for run in runs] * len(arm.seeds)


def current_suggestions(
    plan: Plan, arm: Arm, recipe: str, sample: Sequence[Task]
) -> tuple[Suggestions, list[str]]:
    """Of a stored search that rests on nothing stale; or else new ones, and the changes that are why."""
    staleness, stages = plan.staleness, [task.stage for task in sample]
    earlier = plan.previous_manifest.searches.get(arm.name) if plan.previous_manifest else None
    name = [
        recipe,
        [stage.script for stage in {id(stage): stage for stage in stages}.values()],
        plan.project.folder,
    ]
    series = (digest([*name, number]) for number in itertools.count())
    causes: list[str] = []
    for key in itertools.chain([earlier.key] if earlier and earlier.recipe == recipe else [], series):
        suggestions = Suggestions(plan.store.disk, key)
        if plan.policy.accept_stale:
            staleness.accept(key, suggestions.reads(), lambda: plan.likely_reads(stages[-1]))
        if staleness.holds(key, suggestions.reads()):
            return suggestions, [] if suggestions.get(0) else causes
        causes = causes or staleness.causes(key, suggestions.reads())
    raise AssertionError("a key without suggestions always holds")


def _first_point(spec: SearchSpec, config: dict[str, Any]) -> dict[str, Any]:
    point: dict[str, Any] = {}
    for key, dimension in spec.space.items():
        for other in dimension.when:
            if other not in point and (other in spec.space or keys.lookup(config, other) is keys.MISSING):
                raise InputError(f"search.space.{key}.when names {other!r}, which is not set before it")
        point[key] = dimension.choices[0] if dimension.choices else dimension.low
    return point

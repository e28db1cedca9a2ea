"""Checks a search before it starts, and says which stored suggestions are its own."""

import itertools
import random
from collections.abc import Sequence
from typing import Any

from core.errors import InputError
from core.workload import Stage
from studies.plan.plan import Plan, Task
from studies.reads.digests import digest
from studies.search.suggestions import Suggestions
from studies.spec import keys
from studies.spec.model import SearchSpec
from studies.store.manifest import Arm

MAX_CORNERS = 200


def identify_search(plan: Plan, spec: SearchSpec, arm: Arm) -> tuple[str, list[Task]]:
    """The search's recipe, and the tasks of a sample trial.

    More trials, more seeds or another stopping rule continue a search. Another space, objective, sampler or
    declared data starts a new one, since the old suggestions answered another question.
    """
    for metric in filter(plan.stages.workload.is_held_out, spec.objective):
        raise InputError(f"the objective {metric!r} isn't a validation metric; choose one, as valid/loss")
    config = plan.design.configs[arm.name]
    _check_conditions(spec, plan.stages.resolved(config))
    stages = _first_valid(plan, spec, arm, config)
    if not spec.space and not any(stage.is_users and not stage.command for stage in stages):
        raise InputError("search.space is empty; only an Optuna objective names its own")
    runs = plan.identify(arm.model_copy(update={"seeds": [0]}), stages)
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


def _check_conditions(spec: SearchSpec, config: dict[str, Any]) -> None:
    names = list(spec.space)
    for place, key in enumerate(names):
        for other in spec.space[key].when:
            if other not in names[:place] and (other in names or keys.lookup(config, other) is keys.MISSING):
                raise InputError(f"search.space.{key}.when names {other!r}, which is not set before it")


def _first_valid(plan: Plan, spec: SearchSpec, arm: Arm, config: dict[str, Any]) -> list[Stage]:
    """The stages at the space's lowest corner, or else at another, as where heads must divide a width."""
    options = {
        key: dimension.choices or [dimension.low, dimension.high] for key, dimension in spec.space.items()
    }
    chance, refusals = random.Random(0), []
    for attempt in range(MAX_CORNERS):
        point = {key: chance.choice(values) if attempt else values[0] for key, values in options.items()}
        try:
            return plan.stages_of(arm.name, keys.overridden(config, point))
        except InputError as error:
            refusals.append(error)
    raise refusals[0]

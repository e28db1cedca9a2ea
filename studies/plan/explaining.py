"""Why each run of a plan would be computed."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from studies.plan.designs import label
from studies.plan.plan import Plan
from studies.spec.keys import flattened
from studies.store.divergence import has_diverged
from studies.store.records import Record
from studies.store.store import PlannedRun

MOST_NAMED = 4


class Verdict(NamedTuple):
    arm: str
    stage: str
    seed: int
    kind: str
    run_id: str
    state: str
    """`stored`, `diverged`, `pruned`, `new`, `stale` or `failed`."""
    reason: str


def explain(plan: Plan) -> Iterator[Verdict]:
    earlier = {_place(run): run for run in plan.previous if plan.done(run.run_id)}
    diverged = {key for key in plan.tasks if (end := plan.final_failure(key)) and has_diverged(end.error)}
    for run in (run for runs in plan.runs.values() for run in runs):
        state, reason = "new", ""
        if plan.done(run.run_id):
            state = "stored"
        elif run.run_id in diverged or diverged.intersection(plan.tasks[run.run_id].needs.values()):
            state = "diverged"
            diverged.add(run.run_id)
        elif run.pruned:
            state = "pruned"
        elif failure := plan.index.results.get(run.run_id):
            state, reason = "failed", (failure.error or "").partition("\n")[0]
        elif record := plan.stale.get(run.run_id):
            state, reason = "stale", briefly(_changed_reads(plan, record))
        elif old := earlier.get(_place(run)):
            state, reason = "stale", briefly(_changed_recipe(plan, old, run))
        yield Verdict(run.arm, run.stage, run.seed, run.kind, run.run_id, state, reason)


def briefly(changes: list[str]) -> str:
    more = [f"and {len(changes) - MOST_NAMED} more"] if changes[MOST_NAMED:] else []
    return "; ".join(changes[:MOST_NAMED] + more)


def _place(run: PlannedRun) -> tuple[Any, ...]:
    # A stage's prefix can change while the stage stays what it was.
    return run.arm, run.stage, run.seed, "" if run.prefix == f"{run.stage}/" else run.prefix


def _changed_reads(plan: Plan, record: Record) -> list[str]:
    upgrades = [
        f"{name} changed from {record.versions[name]} to {plan.policy.versions[name]}"
        for name in plan.outdated_versions(record)
    ]
    changes = plan.staleness.causes(record.run_id, record.reads) + upgrades
    return changes or ["it read something else than the other runs did"]


def _changed_recipe(plan: Plan, old: PlannedRun, new: PlannedRun) -> list[str]:
    before, after = flattened(json.loads(old.config)), flattened(json.loads(new.config))
    changes = [
        f"{key} changed from {label(before.get(key))} to {label(after.get(key))}"
        for key in _differing(before, after)
    ]
    then, now = json.loads(old.origins), json.loads(new.origins)
    for part, kind in (("data", "the data in"), ("versions", "the version of")):
        changes += [f"{kind} {name} changed" for name in _differing(then[part], now[part])]
    if then["packages"] != now["packages"]:
        changes.append("the packages changed")
    return changes or [
        "a run that it needs changed" if plan.tasks[new.run_id].needs else "its workload changed"
    ]


def _differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return sorted(
        key for key in before.keys() | after.keys() if repr(before.get(key)) != repr(after.get(key))
    )

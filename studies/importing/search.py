"""Sampled arms as the trials of a search, which then has a history and importances like any other."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from core.workload import Direction
from studies.importing.arms import Sorted
from studies.importing.found import Foreign
from studies.plan.designs import BEST_ARM
from studies.store.manifest import Arm, SearchRecord, Status, Trial

WIDE = 50
"""A range whose ends are this far apart was probably sampled on a log scale."""


def as_search(
    found: Foreign, design: Sorted, finals: dict[str, np.ndarray], objective: dict[str, Direction]
) -> tuple[list[Arm], dict[str, Any], dict[str, SearchRecord]]:
    """The arms as trials, the `search` of a study file, and its record. `finals` has each run's values."""
    arms, trials = [], []
    curve = found.points.filter((pc.field("metric") == next(iter(objective))) & pc.field("step").is_valid())
    columns = (curve.sort_by("step")[name].to_pylist() for name in ("run", "step", "value"))
    latest = {run: {step: value} for run, step, value in zip(*columns, strict=True) if np.isfinite(value)}
    for number, (arm, runs) in enumerate(zip(design.arms, design.runs, strict=True)):
        params = {key: value for key, value in arm.settings.items() if key in found.runs[runs[0]].settings}
        values = [float(np.mean(finals[metric][runs])) for metric in objective]
        state: Status = next(
            (found.runs[run].status for run in runs if found.runs[run].status != "done"), "done"
        )
        state = "failed" if state == "done" and not np.isfinite(values).all() else state
        known: dict[str, Any] = {"values": values} if state == "done" else {"rungs": latest.get(runs[0], {})}
        trials.append(Trial(number=number, params=params, state=state, **known))
        role = {"role": "trial", "search": BEST_ARM, "trial": number, "grid": {}}
        arms.append(arm.model_copy(update={"name": f"trial-{number}"} | role))
    space = {
        key: _dimension(
            [trial.params[key] for trial in trials if key in trial.params], found.space.get(key, {})
        )
        for key in design.keys
    }
    spec = {"trials": len(trials), "objective": objective, "space": space}
    return arms, spec, {BEST_ARM: SearchRecord(key="", recipe="", trials=trials)}


def _dimension(values: list[Any], declared: dict[str, Any]) -> dict[str, Any]:
    """As declared, but wide enough for every trial: a search's ranges may have changed along the way."""
    distinct = [value for at, value in enumerate(values) if value not in values[:at]]
    if "choices" in declared or len(distinct) < 2 or any(type(value) not in (int, float) for value in values):
        return {"choices": distinct}
    ends = [*values, *(declared[end] for end in ("low", "high") if end in declared)]
    kind = int if all(type(value) is int for value in ends) else float
    low, high = kind(min(ends)), kind(max(ends))
    return {"low": low, "high": high, "log": low > 0 and declared.get("log", high > WIDE * low)}

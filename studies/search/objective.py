"""Reads a search's objectives from the runs of an arm."""

import contextlib
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from core.errors import InputError
from studies.logs.judging import advice
from studies.logs.output import last_lines
from studies.logs.proposals import proposal
from studies.plan.plan import Plan
from studies.search.halving import rung_step, values_at_rungs
from studies.spec.model import EarlyStopping
from studies.store.files import DamagedFileError
from studies.store.naming import Reported, openings, own_name, shown_names
from studies.store.records import copy_output, read_points
from studies.store.store import PlannedRun

MAX_POINTS = 100


def reporting(runs: Sequence[PlannedRun], metric: str) -> list[PlannedRun]:
    """The runs that a metric is expected from: the last stage's, unless its name says otherwise."""
    named = [run for run in runs if own_name(run, metric)]
    in_full = [run for run in named if metric.startswith(openings(run)[0])]
    return [run for run in in_full if not run.final] or in_full or named


def final_mean(plan: Plan, runs: Sequence[PlannedRun], metric: str) -> float:
    """Over the seeds of an arm whose runs are all done."""
    values = {
        (Reported(run.stage, run.prefix, run.final, name), run.seed): value
        for run in runs
        for name, value in plan.index.results[run.run_id].metrics.items()
    }
    shown = shown_names({reported for reported, _ in values})
    # By its name in tables, or else by its full name, which tables shorten where they can.
    meant = {one for one, name in shown.items() if name == metric}
    meant = meant or {one for one in shown if own_name(one, metric) == one.metric}
    by_seed = {seed: value for (reported, seed), value in values.items() if reported in meant}
    if len(by_seed) < len({run.seed for run in runs}):
        names = ", ".join(sorted(set(shown.values()))[:40]) or "nothing"
        raise InputError(
            f"the objective {metric!r} was not reported by {runs[0].arm}, which reported: {names}"
            + advice_on(plan, runs[-1])
        )
    return fmean(by_seed.values())


def advice_on(plan: Plan, run: PlannedRun) -> str:
    """On reading more of a finished run's output, where that may help."""
    record = plan.done(run.run_id)
    if record is None or plan.tasks[run.run_id].stage.read is None:
        return ""
    with tempfile.TemporaryDirectory(prefix="ablata-") as folder, contextlib.suppress(DamagedFileError):
        copy_output(plan.store.disk, record, output := Path(folder, "output"))
        return f"\n{advice(text)}" if proposal(text := last_lines(output)) else ""
    return ""


def curve_of(plan: Plan, run: PlannedRun, metric: str) -> list[tuple[int, float]]:
    """As far as it is stored."""
    store, name, points = plan.store, own_name(run, metric), []
    result = plan.done(run.run_id) or plan.final_failure(run.run_id)
    for record in [result] if result else store.unfinished(run.run_id)[:1]:
        with contextlib.suppress(DamagedFileError):
            points = read_points(store.disk, record)
    return [(step, value) for step, metric, value in points if metric == name]


def mean_curve(plan: Plan, runs: Sequence[PlannedRun], metric: str) -> dict[int, float]:
    """At some of the steps that all seeds have logged."""
    curves = [dict(curve_of(plan, run, metric)) for run in runs]
    steps = sorted(set(curves[0]).intersection(*curves[1:]))
    means = {step: fmean(curve[step] for curve in curves) for step in steps[:: len(steps) // MAX_POINTS + 1]}
    return {step: mean for step, mean in means.items() if math.isfinite(mean)}


class Rungs:
    """The stored curves of the metric that decides on early stopping."""

    def __init__(self, plan: Plan, rule: EarlyStopping, metric: str) -> None:
        self._plan, self._rule, self._metric = plan, rule, metric
        self._known: dict[str, list[float]] = {}
        self._last_steps: dict[str, int | None] = {}

    def forget(self, run_id: str) -> None:
        self._known.pop(run_id, None)

    def of_run(self, run: PlannedRun) -> list[float]:
        if run.run_id not in self._known:
            curve = curve_of(self._plan, run, self._metric)
            self._last_steps[run.run_id] = max((step for step, _ in curve), default=None)
            self._known[run.run_id] = values_at_rungs(self._rule, curve)
        return self._known[run.run_id]

    def last_step(self, runs: Sequence[PlannedRun]) -> int | None:
        """That all seeds have reached."""
        for run in runs:
            self.of_run(run)
        return min((step for run in runs if (step := self._last_steps[run.run_id]) is not None), default=None)

    def means(self, runs: Sequence[PlannedRun]) -> dict[int, float]:
        """By step, at each rung that all seeds have reached. One that ended sooner keeps its last value."""
        curves = [self.of_run(run) for run in runs]
        going = [
            len(curve) for run, curve in zip(runs, curves, strict=True) if not self._plan.done(run.run_id)
        ]
        reached = min(going) if going else max(map(len, curves), default=0)
        return {
            rung_step(self._rule, rung): sum(values) / len(values)
            for rung in range(reached)
            for values in [[curve[min(rung, len(curve) - 1)] for curve in curves if curve]]
        }

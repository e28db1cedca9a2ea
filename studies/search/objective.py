"""Reads a search's objectives from the runs of an arm."""

import contextlib
from collections.abc import Sequence
from statistics import fmean

from core.errors import InputError
from studies.plan.plan import Plan
from studies.search.halving import rung_step, values_at_rungs
from studies.spec.model import EarlyStopping
from studies.store.files import DamagedFileError
from studies.store.naming import Reported, openings, own_name, shown_names
from studies.store.records import read_points
from studies.store.store import PlannedRun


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
        )
    return fmean(by_seed.values())


class Rungs:
    """The stored curves of the metric that decides on early stopping."""

    def __init__(self, plan: Plan, rule: EarlyStopping, metric: str) -> None:
        self._plan, self._rule, self._metric = plan, rule, metric
        self._known: dict[str, list[float]] = {}

    def forget(self, run_id: str) -> None:
        self._known.pop(run_id, None)

    def of_run(self, run: PlannedRun) -> list[float]:
        if run.run_id not in self._known:
            store, name, points = self._plan.store, own_name(run, self._metric), []
            result = self._plan.done(run.run_id)
            for record in [result] if result else store.unfinished(run.run_id)[:1]:
                with contextlib.suppress(DamagedFileError):
                    points = read_points(store.disk, record)
            curve = [(step, value) for step, metric, value in points if metric == name]
            self._known[run.run_id] = values_at_rungs(self._rule, curve)
        return self._known[run.run_id]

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

"""A study's final values as one array: what every table and statistic is computed from."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
from duckdb import DuckDBPyConnection

from core.errors import InputError
from core.workload import Direction
from studies.analysis.statistics import resolution
from studies.store.manifest import Arm, Manifest
from studies.store.naming import shorter_names
from studies.store.store import Store
from studies.store.views import connect
from studies.workloads import is_registered, registered


@dataclass(frozen=True)
class Selection:
    """Which part of a study to show. Names may be patterns, and their order is kept."""

    metrics: Sequence[str] = ()
    arms: Sequence[str] = ()
    trials: bool = False
    """Whether to show a search's trials and finalists."""


@dataclass(frozen=True)
class Scores:
    """Shapes: M metrics, A arms in the manifest's order, S seeds."""

    manifest: Manifest
    metrics: list[str]
    values: np.ndarray
    """[M, A, S], with NaN where there is no value."""
    planned: np.ndarray
    """[A, S]: the arm has that seed."""
    failed: np.ndarray
    """[A, S]: one of its runs failed."""
    unfinished: np.ndarray
    """[A, S]: one of its runs is not done."""
    methods: dict[str, dict[str, float]] = field(default_factory=dict)
    """Scores of methods without learning, by label and metric."""
    cautions: Sequence[str] = ()

    @cached_property
    def place(self) -> dict[str, int]:
        return {arm.name: index for index, arm in enumerate(self.manifest.arms)}

    @cached_property
    def primary(self) -> list[str]:
        found = (name for pattern in self.manifest.primary for name in matching(pattern, self.metrics))
        return list(dict.fromkeys(found))

    def of(self, metric: str) -> np.ndarray:
        """[A, S]"""
        return self.values[self.metrics.index(metric)]

    def means(self, metric: str) -> np.ndarray:
        """[A]"""
        return np.ma.masked_invalid(self.of(metric)).mean(axis=1).filled(np.nan)

    def step(self, metric: str) -> float:
        return resolution(self.of(metric))

    def direction(self, metric: str) -> Direction | None:
        """Whether less or more of it is better, where the study or its workload says so."""
        manifest = self.manifest
        for name in shorter_names(metric):
            if name in manifest.directions:
                return manifest.directions[name]
        return registered(manifest.workload).direction(metric) if is_registered(manifest.workload) else None

    def applies(self, metric: str) -> np.ndarray:
        """[A]: false for an arm that finished a seed and never reported the metric."""
        finished = self.planned & ~self.unfinished
        return np.isfinite(self.of(metric)).any(axis=1) | ~finished.any(axis=1)

    def arms(self, selection: Selection) -> list[Arm]:
        arms = self.manifest.arms
        if selection.arms:
            return [arms[self.place[name]] for name in choose(selection.arms, list(self.place), "arm")]
        return arms if selection.trials else [arm for arm in arms if arm.role == "arm"] or arms

    def shown_metrics(self, selection: Selection, others: Iterable[str] = ()) -> list[str]:
        """The chosen ones, or else all, with the primary ones first and `others` last."""
        names = list(dict.fromkeys([*self.metrics, *others]))
        if selection.metrics:
            return choose(selection.metrics, names, "metric")
        return list(dict.fromkeys(self.primary + names))

    def tested_metrics(self, selection: Selection) -> list[str]:
        """The chosen ones, or else the primary ones, or else all."""
        return self.primary if self.primary and not selection.metrics else self.shown_metrics(selection)


def choose(patterns: Sequence[str], names: list[str], kind: str) -> list[str]:
    chosen = []
    for pattern in patterns:
        if not (found := matching(pattern, names)):
            near = get_close_matches(pattern, names, n=3) or names[:8]
            hint = f"; try {', '.join(map(repr, near))}" if near else ": the study has no results yet"
            raise InputError(f"no {kind} matches {pattern!r}{hint}")
        chosen += found
    return list(dict.fromkeys(chosen))


def matching(pattern: str, names: list[str]) -> list[str]:
    return [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]


def read(store: Store, study: str) -> Scores:
    with connect(store, [study], curves=False, sql="") as db:
        return load(db, store.manifest(study))


def load(db: DuckDBPyConnection, manifest: Manifest) -> Scores:
    def rows(sql: str) -> list[tuple]:
        return db.execute(sql, [manifest.name]).fetchall()

    arm_at = {arm.name: index for index, arm in enumerate(manifest.arms)}
    seed_at = {seed: at for at, seed in enumerate(sorted({s for arm in manifest.arms for s in arm.seeds}))}
    planned, failed, unfinished = np.zeros((3, len(arm_at), len(seed_at)), bool)
    for index, arm in enumerate(manifest.arms):
        planned[index, [seed_at[seed] for seed in arm.seeds]] = True
    for arm, seed, status in rows("SELECT arm, seed, status FROM runs WHERE study = ? AND status != 'done'"):
        if arm in arm_at and seed in seed_at:
            unfinished[arm_at[arm], seed_at[seed]] = True
            failed[arm_at[arm], seed_at[seed]] |= status == "failed"
    metrics, values = _values(db, manifest, list(seed_at))
    methods = _methods(rows(METHODS))
    cautions = _cautions(manifest, rows(VERSIONS))
    return Scores(manifest, metrics, values, planned, failed, unfinished, methods, cautions)


def _values(db: DuckDBPyConnection, manifest: Manifest, seeds: list[int]) -> tuple[list[str], np.ndarray]:
    names = {"study": manifest.name, "arms": [arm.name for arm in manifest.arms], "seeds": seeds}
    table = db.sql(VALUES, params=names).to_arrow_table()
    values = np.full((len(table), len(manifest.arms), len(seeds)), np.nan)
    for plane, *lists in zip(values, table["arms"], table["seeds"], table["numbers"], strict=True):
        arm_at, seed_at, numbers = (np.from_dlpack(items.values) for items in lists)
        plane[arm_at.astype(int), seed_at.astype(int)] = numbers
    return table["metric"].to_pylist(), values


VALUES = """
SELECT metric, list(arm_at - 1) AS arms, list(seed_at - 1) AS seeds, list(value) AS numbers FROM scores
JOIN unnest($arms::VARCHAR[]) WITH ORDINALITY AS _(arm, arm_at) USING (arm)
JOIN unnest($seeds::BIGINT[]) WITH ORDINALITY AS __(seed, seed_at) USING (seed)
WHERE study = $study AND isfinite(value) GROUP BY metric ORDER BY metric"""
METHODS = """
SELECT method, min(arm), list(metric), list(value)
FROM (SELECT method, run_id, metric, min(arm) AS arm, min(value) AS value FROM baselines WHERE study = ?
      GROUP BY method, run_id, metric ORDER BY metric)
GROUP BY method, run_id ORDER BY 1, 2"""
VERSIONS = "SELECT DISTINCT versions FROM runs WHERE study = ? AND status = 'done' AND versions IS NOT NULL"


def _methods(rows: list[tuple]) -> dict[str, dict[str, float]]:
    """One row for a method, or one for each of its runs where they disagree, as with different data."""
    merged: dict[str, dict[str, float]] = {}
    split = set()
    for method, _, metrics, values in rows:
        seen = merged.setdefault(method, {})
        if any(
            seen.setdefault(metric, value) != value for metric, value in zip(metrics, values, strict=True)
        ):
            split.add(method)
    return {
        f"{method} ({arm})" if method in split else method: (
            dict(zip(metrics, values, strict=True)) if method in split else merged[method]
        )
        for method, arm, metrics, values in rows
    }


def _cautions(manifest: Manifest, versions: list[tuple]) -> list[str]:
    seen: dict[str, set[str]] = {}
    for (text,) in versions:
        for library, version in json.loads(text).items():
            seen.setdefault(library, set()).add(version)
    mixed = [f"{name} {' and '.join(sorted(found))}" for name, found in seen.items() if len(found) > 1]
    cautions = [f"These runs mix library versions: {'; '.join(mixed)}."] if mixed else []
    if manifest.accepted_stale:
        cautions.append(f"Runs kept although what they read has changed: {len(manifest.accepted_stale)}.")
    return cautions

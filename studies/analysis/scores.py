"""A study's final values as one array: what every table and statistic is computed from."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from core.errors import InputError
from core.workload import Direction
from studies.analysis import diagnosis, statistics
from studies.spec.keys import flattened
from studies.store.directions import declared_for, direction_of
from studies.store.manifest import Arm, Manifest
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
    """[A, S]: one of its runs is not done, and wasn't pruned."""
    diverged: np.ndarray
    """[A, S]: it failed by diverging."""
    pruned: np.ndarray
    """[A, S]: a search ended it early."""
    methods: dict[str, dict[str, float]] = field(default_factory=dict)
    """Scores of methods without learning, by label and metric."""
    cautions: Sequence[str] = ()

    @cached_property
    def place(self) -> dict[str, int]:
        return {arm.name: index for index, arm in enumerate(self.manifest.arms)}

    @cached_property
    def metric_place(self) -> dict[str, int]:
        return {metric: index for index, metric in enumerate(self.metrics)}

    @property
    def unit(self) -> str:
        """What an arm has several of."""
        return "fold" if self.manifest.folds else "seed"

    @cached_property
    def steps(self) -> np.ndarray:
        """[M]: each metric's resolution."""
        return np.array([statistics.resolution(plane) for plane in self.values])

    @cached_property
    def steady(self) -> np.ndarray:
        """[M, A]: the same in every seed."""
        return statistics.is_steady(self.values)

    @cached_property
    def applicable(self) -> np.ndarray:
        """[M, A]: false for an arm that finished a seed and never reported the metric."""
        finished = self.planned & ~self.unfinished & ~self.pruned
        return np.isfinite(self.values).any(axis=2) | ~finished.any(axis=1)

    @cached_property
    def lost(self) -> np.ndarray:
        """[M, A]: a seed has ended without a value, so the mean is that of the survivors."""
        ended = self.planned & (self.failed | ~self.unfinished) & ~self.pruned
        return np.asarray((ended & np.isnan(self.values)).any(axis=2))

    @cached_property
    def cohorts(self) -> np.ndarray:
        """[A]: a number that arms share if they have the same problem, and the same role in a search."""
        return _numbered((arm.problem(self.manifest.across), arm.role) for arm in self.manifest.arms)

    @cached_property
    def problems(self) -> dict[str | None, dict[str, int]]:
        """Places of the arms by their problem and their name within it. Without `across`, all are in None."""
        found: dict[str | None, dict[str, int]] = {}
        for at, arm in enumerate(self.manifest.arms):
            found.setdefault(arm.problem(self.manifest.across), {})[arm.within(self.manifest.across)] = at
        return found

    def measures(self, metric: str) -> np.ndarray:
        """[A]: a number that arms share if the metric measures the same thing in them."""
        return self._measures(self.measured_by(metric))

    def measured_by(self, metric: str) -> tuple[str, ...]:
        workload = self.manifest.workload
        return tuple(registered(workload).measured_by(metric)) if is_registered(workload) else ()

    @cached_property
    def _measures(self) -> Callable[[tuple[str, ...]], np.ndarray]:
        arms = self.manifest.arms

        @cache
        def of(names: tuple[str, ...]) -> np.ndarray:
            starts = tuple(f"{name}." for name in names)
            settings = (flattened(arm.settings) if names else {} for arm in arms)
            return _numbered(
                repr(sorted(item for item in own.items() if f"{item[0]}.".startswith(starts)))
                for own in settings
            )

        return of

    @cached_property
    def primary(self) -> list[str]:
        found = (name for pattern in self.manifest.primary for name in matching(pattern, self.metrics))
        return list(dict.fromkeys(found))

    def of(self, metric: str) -> np.ndarray:
        """[A, S]"""
        return self.values[self.metric_place[metric]]

    def means(self, metric: str) -> np.ndarray:
        """[A]"""
        return statistics.moments(self.of(metric))[1]

    def direction(self, metric: str) -> Direction | None:
        return direction_of(metric, self.manifest.directions, self.manifest.workload)

    def margin(self, metric: str) -> float | None:
        return declared_for(metric, self.manifest.margins)

    def arms(self, selection: Selection) -> list[Arm]:
        arms = self.manifest.arms
        if selection.arms:
            named: dict[str, list[Arm]] = {arm.name: [arm] for arm in arms}
            for arm in arms if self.manifest.across else ():
                named.setdefault(arm.within(self.manifest.across), []).append(arm)
            chosen = (arm for name in choose(selection.arms, list(named), "arm") for arm in named[name])
            return list({arm.name: arm for arm in chosen}.values())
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


def _numbered(kinds: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds], int)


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
    places = _seed_places(manifest)
    shape = len(arm_at), max((at for own in places for at in own.values()), default=0) + 1
    planned, failed, unfinished, diverged, pruned = np.zeros((5, *shape), bool)
    for index, own in enumerate(places):
        planned[index, list(own.values())] = True
    for arm, seed, status, has_diverged in rows(NOT_DONE):
        if arm in arm_at and seed in places[arm_at[arm]]:
            cell = arm_at[arm], places[arm_at[arm]][seed]
            (pruned if status == "pruned" else unfinished)[cell] = True
            failed[cell] |= status == "failed"
            diverged[cell] |= has_diverged
    metrics, values = _values(db, manifest, places, shape)
    scores = Scores(manifest, metrics, values, planned, failed, unfinished, diverged, pruned)
    cautions = [*_cautions(manifest, rows(VERSIONS)), *diagnosis.doubts(scores)]
    if manifest.select:
        cautions += diagnosis.selection_notes(manifest, rows(UNSELECTED))
    return replace(diagnosis.without_repeats(scores), methods=_methods(rows(METHODS)), cautions=cautions)


def _seed_places(manifest: Manifest) -> list[dict[int, int]]:
    """For each arm, the column of each of its seeds."""
    if not manifest.paired:
        return [{seed: at for at, seed in enumerate(arm.seeds)} for arm in manifest.arms]
    seed_at = {seed: at for at, seed in enumerate(sorted({s for arm in manifest.arms for s in arm.seeds}))}
    return [{seed: seed_at[seed] for seed in arm.seeds} for arm in manifest.arms]


def _values(
    db: DuckDBPyConnection, manifest: Manifest, places: list[dict[int, int]], shape: tuple[int, int]
) -> tuple[list[str], np.ndarray]:
    cells = {
        "arm": [arm.name for arm in manifest.arms for _ in arm.seeds],
        "seed": [seed for own in places for seed in own],
        "cell": [index * shape[1] + at for index, own in enumerate(places) for at in own.values()],
    }
    db.register(
        "_cells", pa.table(cells, pa.schema({"arm": "string", "seed": "int64", "cell": "int64"}.items()))
    )
    table = db.sql(VALUES, params=[manifest.name]).to_arrow_table()
    values = np.full((len(table), shape[0] * shape[1]), np.nan)
    for plane, at, numbers in zip(values, table["cells"], table["numbers"], strict=True):
        plane[np.from_dlpack(at.values).astype(int)] = np.from_dlpack(numbers.values)
    return table["metric"].to_pylist(), values.reshape(len(table), *shape)


VALUES = """
SELECT metric, list(cell) AS cells, list(value) AS numbers FROM scores JOIN _cells USING (arm, seed)
WHERE study = ? AND isfinite(value) GROUP BY metric ORDER BY metric"""
NOT_DONE = "SELECT arm, seed, status, diverged FROM runs WHERE study = ? AND status != 'done'"
UNSELECTED = "SELECT shown, bool_or(selected) FROM _scores WHERE study = ? GROUP BY ALL ORDER BY ALL"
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
    cautions = (
        [f"Imported from {manifest.imported}, and not computed by Ablata."] if manifest.imported else []
    )
    if mixed:
        cautions.append(f"These runs mix library versions: {'; '.join(mixed)}.")
    if manifest.accepted_stale:
        cautions.append(f"Runs kept although what they read has changed: {len(manifest.accepted_stale)}.")
    return cautions

"""A TensorBoard log folder that follows the store.

STUDY/ARM/seed-N/STAGE    a run's curves and samples
STUDY/ARM/mean/STAGE      the mean curves
STUDY/ARM/seed-N          settings and final scores; with only one stage, they are in that run's folder
"""

import shutil
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from studies.analysis import curves
from studies.analysis.scores import matching
from studies.board import events, hparams, samples
from studies.store.store import Store
from studies.store.views import connect

SCHEMA = "(hparams)"
ARMS_AT_ONCE = 200


class Run(NamedTuple):
    stage: str
    seed: int
    run_id: str
    status: str


@dataclass
class Written:
    """What one arm's folder holds."""

    session: bytes
    only_stage: str | None
    runs: list[Run] = field(default_factory=list)
    series: events.Series = field(default_factory=events.Series)
    seeds: set[int] = field(default_factory=set)
    sampled: set[str] = field(default_factory=set)


class Mirror:
    """TensorBoard never rereads a run's settings, so a folder that is out of date is deleted.

    The next refresh writes it anew, by when TensorBoard has seen it go.
    """

    def __init__(self, store: Store, study: str | None, folder: Path) -> None:
        self.store, self.study, self.folder = store, study, folder
        self._arms: dict[tuple[str, str], Written] = {}
        self._schema: bytes | None = None

    def refresh(self) -> None:
        names = [self.study] if self.study else self.store.studies()
        with connect(self.store, names, curves=False, sql="") as db:
            runs = _runs(db)
            settings, metrics = self._describe(db, names)
        numeric = hparams.numeric_keys(settings.values())
        self._write_schema(hparams.schema(numeric, metrics))
        for key in self._arms.keys() - runs.keys():
            self._delete(key)
        behind: dict[str, dict[str, list[Run]]] = defaultdict(dict)
        for key in filter(runs.__contains__, settings):
            session = hparams.session("/".join(key), settings[key], numeric)
            stages = {run.stage for run in runs[key]}
            only_stage = stages.pop() if len(stages) == 1 else None
            fresh = Written(session.SerializeToString(deterministic=True), only_stage)
            written = self._arms.setdefault(key, fresh)
            replaced = {run.run_id for run in written.runs} - {run.run_id for run in runs[key]}
            if replaced or (written.session, written.only_stage) != (fresh.session, fresh.only_stage):
                self._delete(key)
            elif written.runs != runs[key] or any(run.status == "running" for run in runs[key]):
                behind[key[0]][key[1]] = runs[key]
        for study, arms in behind.items():
            self._catch_up(study, arms)

    def _describe(
        self, db: DuckDBPyConnection, names: list[str]
    ) -> tuple[dict[tuple[str, str], hparams.Settings], list[str]]:
        """Each arm's settings, and the metrics with the primary ones first."""
        metrics = [name for (name,) in db.execute("SELECT DISTINCT metric FROM scores ORDER BY 1").fetchall()]
        settings: dict[tuple[str, str], hparams.Settings] = {}
        primary = []
        for name in names:
            manifest = self.store.manifest(name)
            configs = db.execute("SELECT DISTINCT arm, config FROM runs WHERE study = ? ORDER BY ALL", [name])
            found = hparams.arm_settings(manifest, configs.fetchall())
            settings |= {(name, arm): values for arm, values in found.items()}
            primary += [metric for pattern in manifest.primary for metric in matching(pattern, metrics)]
        return settings, list(dict.fromkeys(primary + metrics))

    def _write_schema(self, schema: events.Summary) -> None:
        if self._schema is None:
            events.append(self.folder / SCHEMA, [events.summary(schema)])
            self._schema = schema.SerializeToString()
        elif self._schema != schema.SerializeToString():
            shutil.rmtree(self.folder / SCHEMA)
            self._schema = None

    def _delete(self, key: tuple[str, str]) -> None:
        del self._arms[key]
        shutil.rmtree(self.folder.joinpath(*map(events.folder_name, key)), ignore_errors=True)

    def _path(self, key: tuple[str, str], seed: int | None, stage: str | None = None) -> Path:
        stage = stage or self._arms[key].only_stage
        names = [*key, "mean" if seed is None else f"seed-{seed}", *([stage] if stage else [])]
        return self.folder.joinpath(*map(events.folder_name, names))

    def _catch_up(self, study: str, arms: dict[str, list[Run]]) -> None:
        for arm, runs in arms.items():
            self._write_sessions((study, arm), runs)
            self._write_samples((study, arm), runs)
        with connect(self.store, [study], sql="") as db:
            for start in range(0, len(arms), ARMS_AT_ONCE):
                self._write_curves(db, study, {arm: arms[arm] for arm in list(arms)[start:][:ARMS_AT_ONCE]})
            for arm, seed, metric, value in db.execute(
                "SELECT arm, seed, metric, value FROM scores"
            ).fetchall():
                if arm in arms:
                    point = np.zeros(1, int), np.array([value])
                    self._arms[study, arm].series.write(
                        self._path((study, arm), seed), hparams.FINAL + metric, *point
                    )
        for arm, runs in arms.items():
            self._arms[study, arm].runs = runs

    def _write_sessions(self, key: tuple[str, str], runs: list[Run]) -> None:
        written = self._arms[key]
        for seed in sorted({run.seed for run in runs if run.status != "pending"} - written.seeds):
            events.append(self._path(key, seed), [events.summary(events.Summary.FromString(written.session))])
            written.seeds.add(seed)

    def _write_samples(self, key: tuple[str, str], runs: list[Run]) -> None:
        """From one seed of each stage: fetching a run from a remote store brings its weights along."""
        written = self._arms[key]
        for run in runs:
            if run.status == "done" and run.stage not in written.sampled:
                written.sampled.add(run.stage)
                samples.write(self.store, run.run_id, self._path(key, run.seed, run.stage))

    def _write_curves(self, db: DuckDBPyConnection, study: str, arms: dict[str, list[Run]]) -> None:
        failed = {run.run_id for runs in arms.values() for run in runs if run.status == "failed"}
        for seeds in curves.read(db, study, arms):
            key, stage, metric = (study, seeds[0].arm), seeds[0].stage, seeds[0].metric
            write = self._arms[key].series.write
            for curve in seeds:
                write(self._path(key, curve.seed, stage), metric, curve.steps, curve.values)
            sound = [curve for curve in seeds if curve.run_id not in failed]
            if sound and len(seeds) > 1:
                band = curves.band(sound)
                write(self._path(key, None, stage), metric, band.steps, band.mean)


def _runs(db: DuckDBPyConnection) -> dict[tuple[str, str], list[Run]]:
    runs = defaultdict(list)
    rows = db.execute("SELECT study, arm, stage, seed, run_id, status FROM runs ORDER BY ALL").fetchall()
    for study, arm, *run in rows:
        runs[study, arm].append(Run(*run))
    return dict(runs)

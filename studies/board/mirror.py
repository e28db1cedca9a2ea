"""A TensorBoard log folder that follows the store.

STUDY/ARM/seed-N/STAGE    a run's curves, and what it saved for TensorBoard
STUDY/ARM/seed-N          settings, status and final scores
STUDY/ARM/mean/STAGE      the mean curves, unless a seed has failed

TensorBoard cuts long names short, so the study and the stage are left out where there is only one, and arms
go by what sets them apart. A seed that isn't done has its status in its name.
"""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np

from studies.analysis import curves
from studies.analysis.labels import brief
from studies.board import events, hparams, samples
from studies.board.runs import Runs, StoredRun, by_arm_and_seed, status_of
from studies.store.records import Record
from studies.store.store import Store
from studies.store.views import connect

log = logging.getLogger(__name__)

ARMS_AT_ONCE = 200
SUFFIXES = {"done": "", "pending": " unfinished"}
MEAN = None
"""Stands for a seed."""

Key = tuple[str, str, int | None]
"""Study, arm and seed."""


@dataclass
class LogFolder:
    path: Path
    run_ids: frozenset[str]
    has_stages: bool
    runs: list[StoredRun] = field(compare=False)
    session: bytes = b""
    """Its settings and status, as HParams takes them."""
    first_metric: str | None = None
    written: list[StoredRun] | None = field(default=None, compare=False)
    series: events.WrittenCurves = field(default_factory=events.WrittenCurves, compare=False)

    @property
    def is_behind(self) -> bool:
        return self.written != self.runs or any(run.status == "running" for run in self.runs)

    def of_stage(self, stage: str) -> Path:
        return self.path / events.folder_name(stage) if self.has_stages else self.path


class Mirror:
    """TensorBoard never rereads a run's settings, so a folder that is out of date is deleted.

    Under the same name it is written only at the next refresh, by when TensorBoard has seen it go.
    """

    def __init__(self, store: Store, study: str | None, folder: Path, most: int | None = None) -> None:
        """With `most`, only arms with so many seeds in all are written."""
        self._most, self._has_warned = most, False
        self.store, self.study, self.folder = store, study, folder
        self._folders: dict[Key, LogFolder] = {}
        self._sampled: dict[tuple[str, str, str], Key] = {}
        """By study, arm and stage: the one seed whose samples and embeddings are shown."""
        self._schema: tuple[bytes, int] = b"", 0

    def refresh(self) -> bool:
        """Whether all is written."""
        names = [name for name in self.store.studies() if self.study in (None, name)]
        with connect(self.store, names, curves=False, sql="runs") as db:
            runs = {name: by_arm_and_seed(db, name) for name in names}
            reported = db.execute("SELECT DISTINCT study, metric FROM scores ORDER BY ALL").fetchall()
        columns = hparams.Columns([self.store.manifest(name) for name in names], runs, reported)
        wanted, schema = self._limited(dict(self._plan(columns, runs))), columns.schema()
        vacated = {self._delete(key) for key, old in list(self._folders.items()) if wanted.get(key) != old}
        for key, folder in wanted.items():
            if folder.path not in vacated:
                self._folders.setdefault(key, folder).runs = folder.runs
        sampled = dict(self._sampled)
        for name in names:
            behind = {key: f for key, f in self._folders.items() if key[0] == name and f.is_behind}
            if behind:
                self._catch_up(name, behind)
        if schema != self._schema[0] or sampled != self._sampled:
            self._write_schema(schema)
        return len(wanted) == len(self._folders)

    def _plan(self, columns: hparams.Columns, runs: dict[str, Runs]) -> Iterator[tuple[Key, LogFolder]]:
        for study, arms in runs.items():
            top = self.folder / events.folder_name(study) if len(runs) > 1 else self.folder
            for arm, short in brief(list(arms)).items():
                # TensorBoard folds a name only at a space or a hyphen.
                path = top / events.folder_name(short.replace(",", ", "))
                every = [run for own in arms[arm].values() for run in own]
                has_stages = len({run.stage for run in every}) > 1
                for seed, own in arms[arm].items():
                    if any(run.record or run.status != "pending" for run in own):
                        status = status_of(own)
                        name = f"seed-{seed}" + SUFFIXES.get(status, f" {status}")
                        session, first = columns.session(study, arm, status), columns.firsts.get(study)
                        yield (
                            (study, arm, seed),
                            LogFolder(path / name, _ids(own), has_stages, own, session, first),
                        )
                if len(arms[arm]) > 1 and all(run.status != "failed" for run in every):
                    yield (study, arm, MEAN), LogFolder(path / "mean", _ids(every), has_stages, every)

    def _limited(self, wanted: dict[Key, LogFolder]) -> dict[Key, LogFolder]:
        """Arms that are running come first, and the studies take turns."""
        seeds = Counter(key[:2] for key in wanted if key[2] is not MEAN)
        if self._most is None or seeds.total() <= self._most:
            return wanted
        running = {
            key[:2] for key, folder in wanted.items() if any(r.status == "running" for r in folder.runs)
        }
        turns = {arm: at for _, arms in groupby(seeds, lambda arm: arm[0]) for at, arm in enumerate(arms)}
        order = sorted(seeds, key=lambda arm: (arm not in running, turns[arm]))
        totals = accumulate(seeds[arm] for arm in order)
        kept = {arm for arm, total in zip(order, totals, strict=True) if total <= self._most} or {order[0]}
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "TensorBoard's own tabs have %d of %d arms; --most-runs gives more.", len(kept), len(order)
            )
        return {key: folder for key, folder in wanted.items() if key[:2] in kept}

    def _write_schema(self, schema: bytes) -> None:
        """Under a new name each time. That also makes the Projector, which watches only names, look again."""
        count = self._schema[1]
        shutil.rmtree(self.folder / f"~hparams-{count}", ignore_errors=True)
        events.append(self.folder / f"~hparams-{count + 1}", [events.summary(schema)])
        self._schema = schema, count + 1

    def _delete(self, key: Key) -> Path:
        path = self._folders.pop(key).path
        shutil.rmtree(path, ignore_errors=True)
        self._sampled = {stage: seed for stage, seed in self._sampled.items() if seed != key}
        return path

    def _catch_up(self, study: str, behind: dict[Key, LogFolder]) -> None:
        began = datetime.fromisoformat(self.store.manifest(study).created).timestamp()
        arms = list(dict.fromkeys(arm for _, arm, _ in behind))
        with connect(self.store, [study], sql="") as db:
            for start in range(0, len(arms), ARMS_AT_ONCE):
                for seeds in curves.read(db, study, arms[start : start + ARMS_AT_ONCE]):
                    self._write_curves(study, seeds, behind, began)
            finals = defaultdict(list)
            for arm, seed, *score in db.execute("SELECT arm, seed, metric, value FROM scores").fetchall():
                finals[study, arm, seed].append(score)
        for key, folder in behind.items():
            if key[2] is not MEAN:
                self._write_ending(key, folder, finals[key], began)
            folder.written = folder.runs

    def _write_curves(
        self, study: str, seeds: list[curves.Curve], behind: dict[Key, LogFolder], began: float
    ) -> None:
        arm, stage, metric = seeds[0].arm, seeds[0].stage, seeds[0].metric
        for curve in seeds:
            if folder := behind.get((study, arm, curve.seed)):
                times = _times(folder, curve.run_id, curve.steps, began)
                folder.series.write(folder.of_stage(stage), metric, curve.steps, curve.values, times)
        if (folder := behind.get((study, arm, MEAN))) and len(seeds) > 1:
            band, longest = curves.band(seeds), max(seeds, key=lambda curve: curve.steps[-1])
            times = _times(folder, longest.run_id, band.steps, began)
            folder.series.write(folder.of_stage(stage), metric, band.steps, band.mean, times)

    def _write_ending(self, key: Key, folder: LogFolder, finals: list[list], began: float) -> None:
        ended = max(_times(folder, run.run_id, np.array([np.inf]), began) for run in folder.runs)
        if folder.written is None:
            events.append(folder.path, [events.summary(folder.session, float(ended[0]))])
        firsts = [[hparams.FIRST, value] for metric, value in finals if metric == folder.first_metric]
        for metric, value in finals + firsts:
            folder.series.write(
                folder.path, hparams.FINAL + metric, np.zeros(1, int), np.array([value]), ended
            )
        for run in folder.runs:
            if run.record and run.status in ("done", "failed") and run not in (folder.written or ()):
                record, place = Record.model_validate_json(run.record), folder.of_stage(run.stage)
                samples.copy_events(self.store.disk, record, place)
                stage = (*key[:2], run.stage)
                is_first = run.status == "done" and stage not in self._sampled
                if is_first and samples.write(self.store.disk, record, place):
                    self._sampled[stage] = key


def _ids(runs: list[StoredRun]) -> frozenset[str]:
    return frozenset(run.run_id for run in runs)


def _times(folder: LogFolder, run_id: str, steps: np.ndarray, unknown: float) -> np.ndarray:
    """A run keeps the clock time of some of its steps."""
    clock = next((run.details.get("clock") for run in folder.runs if run.run_id == run_id), None)
    return np.interp(steps, *np.array(clock or [(0, unknown)]).T)

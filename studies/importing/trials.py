"""Runs from an Optuna journal or SQLite database."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.study import StudyDirection
from optuna.trial import TrialState

from core.errors import InputError
from studies.importing.found import Foreign, ForeignRun, points_of

STUDY = "study"
"""The setting that tells a file's studies apart."""


def read(path: Path, is_database: bool) -> Foreign:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # From a copy, since Optuna writes locks, and upgrades an older database.
    with tempfile.TemporaryDirectory() as folder:
        for file in (path, path.with_name(path.name + "-wal")):
            if file.exists():
                shutil.copyfile(file, Path(folder, "copy" + file.name.removeprefix(path.name)))
        try:
            storage = _open(f"{folder}/copy", is_database)
            return _found(storage)
        except Exception as error:  # From Optuna, SQLAlchemy, Alembic or JSON.
            raise InputError(f"{path} can't be read as Optuna's: {str(error).splitlines()[0]}") from error


def _open(path: str, is_database: bool) -> BaseStorage:
    if not is_database:
        return JournalStorage(JournalFileBackend(path))
    storage = RDBStorage(f"sqlite:///{path}", skip_compatibility_check=True)
    if storage.get_current_version() != storage.get_head_version():
        storage.upgrade()
    return storage


def _found(storage: BaseStorage) -> Foreign:
    places: list[str] = []
    points: list[tuple[int, int | None, str, float]] = []
    found = Foreign([], points_of([]), places.__getitem__)
    titles = optuna.get_all_study_names(storage)
    for title in titles:
        study = optuna.load_study(study_name=title, storage=storage)
        count = len(study.directions)
        metrics = study.metric_names or (["value"] if count == 1 else [f"value_{n}" for n in range(count)])
        for metric, direction in zip(metrics, study.directions, strict=True):
            found.directions[metric] = "min" if direction == StudyDirection.MINIMIZE else "max"
        for trial in study.get_trials(deepcopy=False):
            if trial.state == TrialState.WAITING:
                continue
            at, run = len(found.runs), ForeignRun(({STUDY: title} if len(titles) > 1 else {}) | trial.params)
            run.seconds = trial.duration.total_seconds() if trial.duration else None
            if trial.state == TrialState.PRUNED:
                run.status = "pruned"
            elif trial.state != TrialState.COMPLETE:
                run.status, run.error = "failed", f"its state is {trial.state.name}"
            values = trial.user_attrs | dict(zip(metrics, trial.values or (), strict=False))
            points += [(at, step, metrics[0], value) for step, value in trial.intermediate_values.items()]
            points += [
                (at, None, name, value) for name, value in values.items() if type(value) in (int, float)
            ]
            found.runs.append(run)
            found.space |= {key: _dimension(each) for key, each in trial.distributions.items()}
            places.append(f"trial {trial.number}")
    found.points = points_of(points)
    return found


def _dimension(distribution: BaseDistribution) -> dict[str, Any]:
    if isinstance(distribution, CategoricalDistribution):
        return {"choices": list(distribution.choices)}
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return {"low": distribution.low, "high": distribution.high, "log": distribution.log}

"""A stored search as Optuna's own objects, and its best settings as a study of their own."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core.errors import InputError
from studies.spec import keys
from studies.spec.model import ABLATION_KEYS, SearchSpec
from studies.store.manifest import Manifest

if TYPE_CHECKING:
    import optuna


def optuna_studies(manifest: Manifest, storage: Any = None) -> dict[str, "optuna.Study"]:
    """By the arm that was searched."""
    if not manifest.searches:
        return {}
    from studies.search.sampling import as_optuna

    spec, studies = SearchSpec.model_validate(manifest.spec["search"]), {}
    for arm, search in manifest.searches.items():
        studies[arm] = as_optuna(spec, search.trials, storage=storage, study_name=f"{manifest.name}/{arm}")
        with warnings.catch_warnings(action="ignore"):  # Optuna calls names for metrics experimental.
            studies[arm].set_metric_names(list(spec.objective))
    return studies


def write_journal(manifest: Manifest, path: Path) -> None:
    from optuna.storages import JournalStorage
    from optuna.storages.journal import JournalFileBackend

    _searched(manifest)
    path.write_bytes(b"")
    optuna_studies(manifest, JournalStorage(JournalFileBackend(str(path))))


def best_study(manifest: Manifest) -> dict[str, Any]:
    """The study without its search: with the winner's settings, or one variant for each arm's winner."""
    from studies.search.search import best_first

    spec = _searched(manifest)
    winners = {}
    for arm, search in manifest.searches.items():
        named = [found for found in manifest.arms if found.name == arm]
        numbers = [found.trial for found in named] or [t.number for t in best_first(spec, search.trials)]
        if not numbers:
            raise InputError(f"no trial of {manifest.name!r} has finished for the arm {arm}")
        winners[arm] = next(a.settings for a in manifest.arms if (a.search, a.trial) == (arm, numbers[0]))
    designs = ("search", "variants", "grid", "exclude", "across", "baseline", *ABLATION_KEYS)
    study = {key: value for key, value in manifest.spec.items() if key not in designs}
    study |= {
        "name": f"{manifest.name}-best",
        "metrics": keys.merged(manifest.directions, study.get("metrics", {})),
    }
    # On the seeds behind the table's rows, so that it gives the same figures from the same runs.
    if shown := next((arm.seeds for arm in manifest.arms if arm.name in winners), None):
        folds = manifest.folds or 1
        study["seeds"] = [number // folds for number in shown[::folds]]
    if len(winners) > 1:
        return study | {"variants": winners, "baseline": manifest.baseline}
    return study | {"config": keys.overridden(study.get("config", {}), *winners.values())}


def _searched(manifest: Manifest) -> SearchSpec:
    if not manifest.searches:
        raise InputError(f"the study {manifest.name!r} has no search")
    return SearchSpec.model_validate(manifest.spec["search"])

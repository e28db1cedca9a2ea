"""Renaming and removing a study. Its runs go by ids that no name enters, so they stay as they are."""

from core.errors import InputError
from studies.store import presence
from studies.store.files import DamagedFileError
from studies.store.store import Store, planned_runs


def rename(store: Store, name: str, new: str) -> None:
    """Every version is copied before any is deleted, so an interruption loses nothing."""
    _refuse_while_running(store, name)
    if store.manifest_paths(new):
        raise InputError(f"the store has a study {new!r} already")
    for path in store.manifest_paths(name):
        try:
            manifest, runs = store.study_at(path)
        except DamagedFileError:
            continue
        renamed = manifest.model_copy(update={"name": new, "spec": manifest.spec | {"name": new}})
        store.save_study(renamed, planned_runs(runs))
    store.disk.delete_folder(store.study_folder(name))


def remove(store: Store, name: str) -> None:
    _refuse_while_running(store, name)
    store.disk.delete_folder(store.study_folder(name))


def _refuse_while_running(store: Store, name: str) -> None:
    """Its driver would write it again."""
    manifest, runs = store.study(name)
    in_use = presence.runs_in_use(store.disk)
    if bool(manifest.searches) if in_use is None else in_use.issuperset(runs["run_id"].to_pylist()):
        raise InputError(f"{name!r} seems to be running; wait for it, or stop it")

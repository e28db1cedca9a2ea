"""Finds the folders of one arm and seed of a stored study."""

from pathlib import Path
from urllib.parse import quote

from core.errors import InputError
from studies.spec.validation import nearest
from studies.store.files import DamagedFileError
from studies.store.store import PlannedRun, Store, planned_runs


def stored_model(
    reference: str, uri: str, seed: int | None
) -> tuple[str, dict[str, Path], dict[str, object]]:
    """Without an arm, the study's baseline; without a seed, the first whose runs are all done."""
    store = Store(uri)
    names = [name for name in store.studies() if f"{reference}/".startswith(f"{name}/")]
    name = max(names, key=len, default=reference.partition("/")[0])
    manifest, plan = store.study(name)
    arm = reference[len(name) + 1 :] or manifest.baseline
    by_seed: dict[int, list[PlannedRun]] = {}
    for run in planned_runs(plan):
        if run.arm == arm and run.kind == "train" and seed in (None, run.seed):
            by_seed.setdefault(run.seed, []).append(run)
    if arm not in (arms := [known.name for known in manifest.arms]):
        raise InputError(f"the study {name!r} has no arm {arm!r}; {nearest(arm, arms)}")
    for runs in by_seed.values():
        if all((record := store.result(run.run_id)) and record.status == "done" for run in runs):
            origin = {"study": name, "arm": arm, "seed": runs[0].seed, "runs": [run.run_id for run in runs]}
            try:
                return (
                    manifest.workload,
                    {_folder_name(run, runs): store.fetch(run.run_id) for run in runs},
                    {**origin},
                )
            except DamagedFileError as error:
                raise InputError(f"the stored model is damaged: {error}") from None
    raise InputError(f"{name}/{arm} has no finished model" + ("" if seed is None else f" with seed {seed}"))


def _folder_name(run: PlannedRun, runs: list[PlannedRun]) -> str:
    fans_out = sum(other.stage == run.stage for other in runs) > 1
    return quote(run.prefix * fans_out + run.stage, safe="").replace(".", "%2E")

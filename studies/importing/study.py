"""From a source of any kind to a study in the store."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.errors import InputError
from studies.analysis import wording
from studies.analysis.scores import choose, matching
from studies.importing import arms, tables, tune
from studies.importing.arms import Sorted
from studies.importing.found import Choices, Foreign
from studies.importing.search import as_search
from studies.plan.designs import refuse_beyond_limit
from studies.plan.reading import reading_fields
from studies.reads.digests import canonical
from studies.spec.loading import load_study
from studies.spec.model import StudySpec
from studies.spec.secrets import without_secrets
from studies.spec.validation import nearest
from studies.store import divergence, imported, presence
from studies.store.files import stamp
from studies.store.index import COMPACT_CURVES
from studies.store.manifest import Manifest
from studies.store.records import METRICS
from studies.store.store import PlannedRun, Store

READING_KEYS = ("description", "metrics", "primary", "labels", "baseline", "across", "select", "published")
WORKLOAD = "imported"
STAGE = "train"
FINAL = 2**63 - 1
"""Stands for the step of a final value, which comes after all others."""


def import_study(
    source: Path, name: str, store: Store, choices: Choices, changes: Iterable[str]
) -> list[str]:
    """Gives what the user should know. An earlier import of the same name is replaced."""
    study = load_study({"name": name, "workload": WORKLOAD}, changes)
    for key in study.raw.keys() - {"name", "workload", *READING_KEYS}:
        raise InputError(f"{key!r} means nothing to results that exist; set {', '.join(READING_KEYS)}")
    if store.manifest_paths(name) and not store.manifest(name).imported:
        raise InputError(f"the store has a study {name!r} that Ablata computed; choose another name")
    spec, found = study.spec, read(source, choices)
    refuse_beyond_limit(len(found.runs))
    finals, curves = _values(found, choices, source)
    design = arms.sort(found, choices, spec.across)
    _judge(found, finals, spec.primary)
    key = stamp()
    fields = _design_fields(found, design, finals, spec)
    manifest = Manifest(
        name=name,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        spec=study.raw | fields.pop("spec"),
        workload=WORKLOAD,
        imported=source.resolve().name,
        import_key=key,
        paired=design.paired,
        **fields,
    )
    ids = [f"{key}{number:05x}" for number in range(len(found.runs))]
    planned = [
        PlannedRun(
            arm.name, STAGE, "train", seed, ids[run], pruned=is_pruned, config=canonical(design.configs[run])
        )
        for arm, runs in zip(manifest.arms, design.runs, strict=True)
        for seed, run in zip(arm.seeds, runs, strict=True)
        for is_pruned in [found.runs[run].status == "pruned"]
    ]
    store.create()
    with presence.driving(store.disk, [key]):
        imported.write(store.disk, key, _tables(found, ids, finals, curves))
        store.save_study(manifest, planned)
    return _account(found, design, manifest, list(finals))


def read(source: Path, choices: Choices) -> Foreign:
    if source.is_dir():
        if tune.trial_folders(source):
            return tune.read(source, choices)
        from studies.importing import logs

        return logs.read(source)
    try:
        with source.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"can't read {source}: {error.strerror}") from error
    if start.startswith((b"SQLite format", b'{"op_code"')):
        from studies.importing import trials

        return trials.read(source, is_database=start.startswith(b"SQLite"))
    if start.startswith(b"PK\x03\x04"):
        raise InputError(f"{source} is a workbook or an archive; save the table as CSV")
    return tables.read(source, choices, is_parquet=start.startswith(b"PAR1"))


def _values(found: Foreign, choices: Choices, source: Path) -> tuple[dict[str, np.ndarray], pa.Table]:
    """Each metric's final value by run, infinite where that is no number and NaN for none; and the curves."""
    points = found.points
    if choices.metrics:
        chosen = choose(choices.metrics, points["metric"].unique().to_pylist(), "metric")
        points = points.filter(pc.field("metric").isin(chosen))
    if not len(points):
        raise InputError(f"{source} holds no values")
    metrics, runs = points["metric"].combine_chunks().dictionary_encode(), points["run"].to_numpy()
    series = metrics.indices.to_numpy().astype(np.int64) * len(found.runs) + runs
    steps = points["step"].fill_null(FINAL).to_numpy()
    order = np.lexsort((steps, series))
    is_last = np.append(np.diff(series[order]) != 0, True)
    values = np.full((len(metrics.dictionary), len(found.runs)), np.nan)
    numbers = points["value"].to_numpy()
    values.flat[series[order[is_last]]] = np.where(np.isfinite(numbers), numbers, np.inf)[order[is_last]]
    # Of a step that was logged twice, the later value counts.
    kept = order[(is_last | np.append(np.diff(steps[order]) != 0, True)) & (steps[order] != FINAL)]
    curves = {"run": runs[kept], "step": steps[kept], "metric": metrics.take(kept), "value": numbers[kept]}
    return dict(zip(metrics.dictionary.to_pylist(), values, strict=True)), pa.table(curves)


def _judge(found: Foreign, finals: dict[str, np.ndarray], primary: list[str]) -> None:
    """A run diverged if it ends on no number in a primary metric, or without any, in all that it has."""
    decisive = [name for pattern in primary for name in matching(pattern, list(finals))] or list(finals)
    values = np.stack([finals[name] for name in decisive])
    lost = np.isinf(values).any(axis=0) & (bool(primary) | ~np.isfinite(values).any(axis=0))
    for at in np.flatnonzero(lost):
        if found.runs[at].status == "done":
            metric = decisive[int(np.isinf(values[:, at]).argmax())]
            found.runs[at].status = "failed"
            found.runs[at].error = f"{divergence.DIVERGED}the metric {metric} is NaN or infinite"
    is_done = np.array([run.status == "done" for run in found.runs])
    for own in finals.values():
        own[~is_done | np.isinf(own)] = np.nan


def _design_fields(
    found: Foreign, design: Sorted, finals: dict[str, np.ndarray], spec: StudySpec
) -> dict[str, Any]:
    for pattern in (*spec.metrics, *spec.primary):
        choose([pattern], list(finals), "metric")
    fields: dict[str, Any] = reading_fields(spec) | {"arms": design.arms, "grid": design.grid, "spec": {}}
    directions = fields["directions"] = found.directions | fields["directions"]
    objective = found.directions or {
        metric: directions[metric] for metric in [*spec.primary, *directions] if metric in directions
    }
    best = design.arms[0].name
    is_sampled = design.keys and (found.space or not design.grid) and not spec.across
    if is_sampled and objective and objective.keys() <= finals.keys():
        objective = found.directions or dict(list(objective.items())[:1])
        trial_arms, search, records = as_search(found, design, finals, objective)
        fields |= {"arms": trial_arms, "grid": {}, "spec": {"search": search}, "searches": records}
        sign = 1 if next(iter(objective.values())) == "min" else -1
        ranked = [(sign * t.values[0], t.number) for one in records.values() for t in one.trials if t.values]
        best = trial_arms[min(ranked, default=(0, 0))[1]].name
        found.notes.append(f"They are the trials of a search, and the best, {best}, is the baseline.")
    elif is_sampled:
        found.notes.append(
            "They fill no grid. With a metric's direction, they become the trials of a search."
        )
    known = [arm.name for arm in fields["arms"]]
    wanted = [name for name in known if spec.baseline in (name, name.rpartition(f",{spec.across}=")[0])]
    if spec.baseline and not wanted:
        raise InputError(f"the baseline {spec.baseline!r} is not an arm; {nearest(spec.baseline, known)}")
    obvious = (name for name in known if name.partition(",")[0].lower() in ("baseline", "base", "control"))
    return fields | {"baseline": wanted[0] if spec.baseline else next(obvious, best)}


def _tables(
    found: Foreign, ids: list[str], finals: dict[str, np.ndarray], curves: pa.Table
) -> dict[imported.Part, pa.Table]:
    run_ids, values = pa.array(ids), np.stack(list(finals.values()))
    states = {
        "run_id": run_ids,
        "status": pa.array([run.status for run in found.runs]),
        "error": pa.array(
            [run.error and without_secrets(run.error, run.settings) for run in found.runs], "string"
        ),
        "seconds": pa.array([run.seconds for run in found.runs], "double"),
        "folder": pa.array([run.folder for run in found.runs], "string"),
    }
    metric, run = np.nonzero(np.isfinite(values))
    metrics = [run_ids.take(run), pa.array(list(finals)).take(metric), values[metric, run]]
    of_curves = pa.DictionaryArray.from_arrays(curves["run"].combine_chunks().cast(pa.int32()), run_ids)
    points = [of_curves, curves["step"], curves["metric"], curves["value"]]
    return {
        "states": pa.table(states),
        "metrics": pa.table(metrics, schema=METRICS),
        "curves": pa.table(points, schema=COMPACT_CURVES),
    }


def _account(found: Foreign, design: Sorted, manifest: Manifest, metrics: list[str]) -> list[str]:
    runs = sum(len(arm.seeds) for arm in manifest.arms)
    failed = sum(found.runs[run].status == "failed" for own in design.runs for run in own)
    size = f"{wording.count(runs, 'run')} in {wording.count(len(manifest.arms), 'arm')}"
    lines = [f"Imported {size} as {manifest.name!r}." + f" Runs that had failed: {failed:,}." * bool(failed)]
    lines += [f"Metrics: {wording.listing(metrics, 12)}.", *found.notes]
    if len(manifest.arms) > 1 and not manifest.searches:
        lines.append(f"The baseline is {manifest.baseline}; --set baseline=ARM names another.")
    if not manifest.directions:
        lines.append("For better or worse, say which way each metric goes: --set metrics.NAME=max, or min.")
    return lines

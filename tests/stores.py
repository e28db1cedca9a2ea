"""Real stores, written without Ray."""

import hashlib
import json
import tempfile
from pathlib import Path

from studies.store.index import Index
from studies.store.manifest import Arm, Manifest
from studies.store.records import Record, write_record
from studies.store.store import PlannedRun, Store


def write_study(path, name, scores, curves=None, files=None, baselines=None, arms=None, **manifest):
    """Write a one-stage study and give its store.

    scores: {arm: {seed: metrics}}; an error's text in their place fails the run, and None leaves it.
    curves: {(arm, seed): [(step, metric, value)]}. files: {(arm, seed): {name: bytes}}.
    baselines: {method: metrics}. arms: a list of Arm, where names aren't enough.
    Other keywords are fields of the Manifest.
    """
    store = Store(path)
    arms = arms or [Arm(name=arm, seeds=list(seeds)) for arm, seeds in scores.items()]
    settings = {arm.name: json.dumps(arm.settings) for arm in arms}
    runs = []

    def run_id(*parts):
        return hashlib.sha256(repr((name, *parts)).encode()).hexdigest()[:24]

    def record(key, status, **fields):
        return Record(run_id=key, status=status, seconds=1.0, device="cpu", node="test", **fields)

    for arm, seeds in scores.items():
        for seed, outcome in seeds.items():
            key = run_id(arm, seed)
            runs.append(PlannedRun(arm, "train", "train", seed, key, config=settings[arm]))
            points = (curves or {}).get((arm, seed), ())
            if isinstance(outcome, str):
                write_record(store.disk, record(key, "failed", error=outcome), points=points)
            elif outcome is not None:
                with tempfile.TemporaryDirectory() as folder:
                    for file, content in (files or {}).get((arm, seed), {}).items():
                        (Path(folder) / file).write_bytes(content)
                    saved = {path.name: path for path in Path(folder).iterdir()}
                    write_record(store.disk, record(key, "done", metrics=outcome), points, saved)
    for method, metrics in (baselines or {}).items():
        write_record(store.disk, record(run_id(method), "done", metrics=metrics))
        runs += [PlannedRun(arm, method, "baseline", 0, run_id(method)) for arm in scores]
    defaults = {"created": "2027-01-01T00:00:00+00:00", "spec": {}, "workload": "train.py:train"}
    fields = defaults | {"baseline": arms[0].name} | manifest
    store.save_study(Manifest(name=name, arms=arms, **fields), runs)
    Index(store.disk, {run.run_id for run in runs}).compact()
    return store

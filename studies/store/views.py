"""SQL views over a snapshot of a store."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from studies.store import imported
from studies.store.divergence import DIVERGED
from studies.store.files import DamagedFileError
from studies.store.index import COMPACT_CURVES, STATES, Index
from studies.store.manifest import Manifest
from studies.store.naming import Reported, shown_names
from studies.store.records import METRICS, PRUNED, Record, read_curves, read_marker
from studies.store.running import Running, read_running
from studies.store.selecting import selected
from studies.store.store import PLAN, PlannedRun, Store
from studies.store.wide import create_wide_views

VIEWS = f"""
CREATE VIEW _all_runs AS
SELECT study, arm, stage, seed, run_id,
       CASE WHEN pruned OR starts_with(error, '{PRUNED}') THEN 'pruned' ELSE coalesce(status, 'pending') END
       AS status, error, config::JSON AS config, seconds, device, node, versions::JSON AS versions, folder,
       coalesce(starts_with(error, '{DIVERGED}'), false) AS diverged, kind, prefix, final
FROM _plan LEFT JOIN _states USING (run_id);

CREATE VIEW runs AS SELECT * EXCLUDE (kind, prefix, final) FROM _all_runs WHERE kind = 'train';

CREATE VIEW preparations AS
SELECT * EXCLUDE (seed, prefix, final) FROM _all_runs WHERE kind <> 'train';

CREATE VIEW _values AS
SELECT study, arm, stage, seed, run_id, prefix || metric AS metric, value, kind, prefix, final
FROM _plan JOIN _metrics USING (run_id) WHERE NOT pruned;

CREATE VIEW metrics AS SELECT * EXCLUDE (kind, prefix, final) FROM _values WHERE kind = 'train';

CREATE VIEW baselines AS
SELECT study, arm, stage AS method, run_id, metric, value FROM _values WHERE kind = 'baseline';

CREATE VIEW curves AS
SELECT study, arm, stage, seed, run_id, step,
       CASE WHEN prefix = '' THEN metric ELSE prefix || metric END AS metric, value
FROM _curves JOIN _plan USING (run_id) WHERE kind = 'train';
"""
SCORES = """
CREATE VIEW _scores AS
SELECT study, arm, seed, shown, coalesce(chosen, value) AS value, chosen IS NOT NULL AS selected
FROM _plan JOIN _metrics USING (run_id) JOIN _names USING (study, stage, prefix, final, metric)
LEFT JOIN _selected USING (study, run_id, metric) WHERE kind = 'train' AND NOT pruned;

CREATE VIEW scores AS SELECT study, arm, seed, shown AS metric, value FROM _scores WHERE isfinite(value)
"""
REPORTED = """
SELECT DISTINCT study, stage, prefix, final, metric FROM _plan JOIN _metrics USING (run_id)
WHERE kind = 'train' AND NOT pruned
"""
ATTEMPTS = pa.schema([*STATES, ("folder", pa.string()), ("record", pa.string())])
"""`record` is the JSON of a `Record`, or of a running attempt's `Heartbeat`."""
NAMES = pa.schema(
    (name, pa.bool_() if name == "final" else pa.string()) for name in ("study", *Reported._fields, "shown")
)


def connect(
    store: Store, studies: Sequence[str] | None = None, curves: bool = True, sql: str | None = None
) -> duckdb.DuckDBPyConnection:
    """A database in memory, which can reach no file. Leaving out the curves is quicker.

    With `sql`, a study gets its own view only where that text may name it. With an empty one and no
    curves, the attempts that are paused aren't read either.
    """
    loaded = {name: store.study(name) for name in (store.studies() if studies is None else studies)}
    plans = [_with_study(plan, name) for name, (_, plan) in loaded.items()]
    plan = pa.concat_tables(plans or [_with_study(PLAN.empty_table(), "")])
    manifests = [manifest for manifest, _ in loaded.values()]
    curves = curves or any(manifest.select for manifest in manifests)
    computed = [runs for manifest, runs in loaded.values() if not manifest.import_key]
    run_ids = {run_id for runs in computed for run_id in runs["run_id"].to_pylist()}
    index = Index(store.disk, run_ids)
    done = index.table["run_id"].filter(pc.equal(index.table["status"], "done"))
    open_ids = run_ids.difference(done.to_pylist())
    running = {key: live for key, live in read_running(store.disk).items() if key in open_ids}
    idle = open_ids.difference(running, index.table["run_id"].to_pylist()) if curves or sql != "" else set()
    paused = _paused(store, idle)

    tables = {
        "_plan": plan.drop_columns(["recipe", "origins"]),
        "_states": _states(store, index, running, paused),
        "_metrics": _metrics(index),
        "_curves": _curves(store, index, running, paused) if curves else COMPACT_CURVES.empty_table(),
    }
    for part in imported.PARTS if curves else imported.PARTS[:-1]:
        parts = [tables[f"_{part}"], *imported.read(store.disk, manifests, part)]
        tables[f"_{part}"] = pa.concat_tables(parts, promote_options="default")
    return _database(tables, manifests, [m for m in manifests if sql is None or _may_name(sql, m.name)])


def connect_to_plan(
    store: Store,
    manifest: Manifest,
    runs: Sequence[PlannedRun],
    done: Sequence[Record],
    errors: Mapping[str, str],
) -> duckdb.DuckDBPyConnection:
    """The same views of a study that is in a driver's memory. Only `select` makes it read from the store."""
    states = [{"run_id": record.run_id, "status": "done"} for record in done]
    states += [{"run_id": run_id, "status": "failed", "error": error} for run_id, error in errors.items()]
    metrics = [
        {"run_id": record.run_id, "metric": name, "value": value}
        for record in done
        for name, value in record.metrics.items()
    ]
    curves = COMPACT_CURVES.empty_table()
    if manifest.select:
        index = Index(store.disk, {record.run_id for record in done})
        curves = index.curves(index.table)
    tables = {
        "_plan": _with_study(pa.Table.from_pylist([run._asdict() for run in runs], PLAN), manifest.name),
        "_states": pa.Table.from_pylist(states, ATTEMPTS),
        "_metrics": pa.Table.from_pylist(metrics, METRICS),
        "_curves": curves,
    }
    return _database(tables, [manifest], [])


def _database(
    tables: Mapping[str, pa.Table], manifests: Sequence[Manifest], with_own_view: Sequence[Manifest]
) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"enable_external_access": False, "python_enable_replacements": False})
    for name, table in tables.items():
        database.register(name, table)
    database.execute(VIEWS)
    database.register("_names", _names(database))
    database.register("_selected", selected(database, manifests))
    database.execute(SCORES)
    create_wide_views(database, with_own_view)
    database.execute("SET lock_configuration = true")
    return database


def _names(database: duckdb.DuckDBPyConnection) -> pa.Table:
    reported = defaultdict(list)
    for study, *fields in database.execute(REPORTED).fetchall():
        reported[study].append(Reported(*fields))
    rows = [
        {"study": study, **one._asdict(), "shown": shown}
        for study, metrics in reported.items()
        for one, shown in shown_names(metrics).items()
    ]
    return pa.Table.from_pylist(rows, NAMES)


def _with_study(plan: pa.Table, name: str) -> pa.Table:
    return plan.append_column("study", pa.repeat(name, len(plan)))


def _may_name(sql: str, study: str) -> bool:
    listing = re.search(r"\b(show|information_schema|duckdb_\w+|sqlite_master)\b", sql, re.IGNORECASE)
    return bool(listing) or study.lower() in sql.lower().replace('""', '"')


def _not_running(index: Index, running: dict[str, Running]) -> pa.Table:
    return index.table.filter(
        pc.invert(pc.is_in(index.table["run_id"], pa.array(list(running), pa.string())))
    )


def _paused(store: Store, run_ids: Collection[str]) -> list[Record]:
    """The latest checkpoint or pause of those runs that have one."""
    paths = sorted(store.disk.list("unfinished")) if run_ids else []
    markers = {path.partition("/")[0]: path for path in paths if path.count("/") == 1}
    records = []
    for run_id in markers.keys() & run_ids:
        with contextlib.suppress(DamagedFileError):
            records.append(read_marker(store.disk, f"unfinished/{markers[run_id]}"))
    return records


def _states(store: Store, index: Index, running: dict[str, Running], paused: list[Record]) -> pa.Table:
    root = store.uri.partition("?")[0].rstrip("/")
    rows = [
        beat.model_dump() | {"status": "running", "record": beat.model_dump_json()}
        for beat, _ in running.values()
    ]
    rows += [
        record.model_dump(include={"run_id", "seconds", "device", "node"})
        | {"folder": f"{root}/{record.folder}", "record": record.text}
        for record in paused
    ]
    ended = _not_running(index, running)
    attempts = pc.replace_substring_regex(ended["marker"], r"^results/../(.+)\.(.+)\.json$", r"runs/\1/\2")
    ended = ended.append_column("folder", pc.binary_join_element_wise(root, attempts, "/"))
    return pa.concat_tables([ended.select(ATTEMPTS.names), pa.Table.from_pylist(rows, ATTEMPTS)])


def _metrics(index: Index) -> pa.Table:
    names, values = (index.table[column].combine_chunks() for column in ("metrics", "values"))
    run_ids = index.table["run_id"].take(names.value_parent_indices())
    return pa.table([run_ids, names.flatten(), values.flatten()], schema=METRICS)


def _curves(store: Store, index: Index, running: dict[str, Running], paused: list[Record]) -> pa.Table:
    """Each run's curves from one source only, so that no step is there twice."""
    parts = [live.curves for live in running.values()]
    for record in paused:
        with contextlib.suppress(DamagedFileError):
            parts.append(read_curves(store.disk, record))
    ended = index.curves(_not_running(index, running))
    return pa.concat_tables([ended, *(part.cast(COMPACT_CURVES) for part in parts)])

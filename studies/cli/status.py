"""`list`, `status` and `output`: what there is, and how it is getting on."""

from collections import Counter, defaultdict
from typing import Annotated

import typer

from core.errors import InputError
from studies.cli.lean import lean
from studies.cli.options import DEFAULT_STORE, StoredStudy, StoreOption
from studies.cli.output import FormatOption

STATUSES = ("done", "running", "pending", "pruned", "diverged", "failed")
MOST_FAILURES = 50


@lean()
def list_studies(store: StoreOption = DEFAULT_STORE) -> None:
    """The presets, and the studies in the store."""
    from studies.analysis.escaping import terminal
    from studies.spec.loading import presets, read_study_file
    from studies.store.store import Store
    from studies.store.views import connect

    print("Presets")
    width = max(map(len, presets()), default=0)
    for name, path in presets().items():
        print(f"  {name:<{width}}  {read_study_file(path).get('description', '')}".rstrip())
    opened = Store(store)
    rows = (
        connect(opened, curves=False, sql="")
        .execute("SELECT DISTINCT study, run_id, status FROM runs")
        .fetchall()
    )
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for study, _, state in rows:
        counts[study][state] += 1
    print(f"\nStudies in {opened.uri}" + ("" if counts else ": none"))
    for study in sorted(counts):
        print(f"  {terminal(study):<{width}}  {_tally(counts[study])}")


@lean()
def status(study: StoredStudy, format: FormatOption = None, store: StoreOption = DEFAULT_STORE) -> None:
    """A study's runs by status, with each failure's cause. With --format, one row for each run."""
    from studies.analysis import formats
    from studies.analysis.escaping import terminal
    from studies.store.divergence import has_diverged
    from studies.store.store import Store
    from studies.store.views import connect

    database = connect(Store(store), [study], curves=False, sql="runs")
    columns = "arm, stage, seed, run_id, status, error, seconds, device, node, folder"
    runs = database.sql(f"SELECT {columns} FROM runs ORDER BY arm, stage, seed").to_arrow_table()
    if format not in (None, formats.Format.text):
        formats.write(runs, format)
        return
    distinct = {run["run_id"]: run for run in reversed(runs.to_pylist())}.values()
    stages: dict[str, Counter[str]] = defaultdict(Counter)
    for run in distinct:
        stages[run["stage"]]["diverged" if has_diverged(run["error"]) else run["status"]] += 1
    lines = [f"{study}: {_tally(sum(stages.values(), Counter()))}"]
    lines += [f"  {stage}: {_tally(counts)}" for stage, counts in sorted(stages.items()) if len(stages) > 1]
    failures = database.execute(
        "SELECT DISTINCT stage, error FROM preparations WHERE status = 'failed'"
    ).fetchall()
    failures += [
        (f"{run['arm']}/seed-{run['seed']}/{run['stage']}", run["error"])
        for run in reversed(distinct)
        if run["status"] == "failed"
    ]
    lines += [
        f"{name} {'' if has_diverged(error) else 'failed: '}" + error.partition("\n")[0]
        for name, error in failures[:MOST_FAILURES]
    ]
    if len(failures) > MOST_FAILURES:
        lines.append(f"and {len(failures) - MOST_FAILURES} more, which --format csv lists")
    print("\n".join(map(terminal, lines)))


def output(
    study: StoredStudy,
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="Only this arm's.")] = None,
    seed: Annotated[int | None, typer.Option(help="Only this seed's.")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """What a study's runs printed, and the tracebacks of those that failed."""
    from studies.store.files import DamagedFileError
    from studies.store.records import OUTPUT, read_file
    from studies.store.store import Store, planned_runs

    opened = Store(store)
    runs = planned_runs(opened.study(study)[1])
    chosen = {run.run_id: run for run in runs if arm in (None, run.arm) and seed in (None, run.seed)}
    if not chosen:
        raise InputError(f"no run of {study!r} has that arm and seed")
    for run_id, run in chosen.items():
        record = opened.result(run_id) or next(iter(opened.unfinished(run_id)), None)
        try:
            printed = read_file(opened.disk, record, OUTPUT).decode(errors="replace") if record else ""
        except DamagedFileError as error:
            printed = f"{error}\n"
        if record and (printed or record.error):
            print(f"== {run.arm}/seed-{run.seed}/{run.prefix}{run.stage}: {record.status}")
            print(printed + (record.error or ""))


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[state]} {state}" for state in STATUSES if counts[state]) or "no runs"

"""`plan`: what `run` would do, and why."""

from collections import Counter, defaultdict

from core.errors import InputError
from studies.cli.lean import lean
from studies.cli.options import (
    DEFAULT_STORE,
    AcceptStaleOption,
    RecomputeOption,
    SetOption,
    StoreOption,
    StudySource,
)
from studies.cli.output import FormatOption

MOST_ARMS = 3
MOST_REASONS = 20


@lean()
def plan(
    study: StudySource,
    changes: SetOption = None,
    accept_stale: AcceptStaleOption = False,
    recompute: RecomputeOption = False,
    format: FormatOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """What would run, what is stored, and why a run is stale. With --format, one row for each run."""
    import pyarrow as pa

    from studies.analysis import escaping, formats
    from studies.execution.session import Session
    from studies.plan.explaining import briefly, explain
    from studies.reads.libraries import installed
    from studies.spec.loading import load_study
    from studies.store.store import Store

    session = Session(load_study(study, changes or ()), Store(store), accept_stale, recompute)
    verdicts = list(explain(session.plan))
    if format not in (None, formats.Format.text):
        formats.write(pa.Table.from_pylist([verdict._asdict() for verdict in verdicts]), format)
        return
    distinct = {verdict.run_id: verdict for verdict in reversed(verdicts)}.values()
    states = Counter(verdict.state for verdict in distinct if verdict.kind == "train")
    spec, pending = session.plan.study.spec, states["new"] + states["stale"] + states["failed"]
    seeds = f"{spec.looks[0]} to {spec.seed_count}" if spec.looks else spec.seed_count
    folds = f" of {spec.folds} folds" if spec.folds else ""
    lines = [
        f"{spec.name}: {len(session.plan.design.arms)} arms, {seeds} seeds{folds}, {states.total()} runs",
        f"{pending} to run, {states['stored']} stored"
        + "".join(f", {states[state]} {state}" for state in ("diverged", "pruned") if states[state])
        + (", and then more seeds for the arms whose verdict is open" if pending and spec.looks else ""),
    ]
    groups = defaultdict(list)
    for verdict in reversed(distinct):
        if verdict.state not in ("stored", "diverged", "pruned"):
            groups[verdict.stage, verdict.state, verdict.reason].append(verdict.arm)
    for (stage, state, reason), arms in list(groups.items())[:MOST_REASONS]:
        names = list(dict.fromkeys(arms))
        shown = "; ".join(names[:MOST_ARMS]) + (
            f" and {len(names) - MOST_ARMS} more" if names[MOST_ARMS:] else ""
        )
        lines.append(f"  {stage}: {len(arms)} {state} ({shown})" + (f": {reason}" if reason else ""))
    for search in session.searches:
        lines.append(
            f"  search of {search.arm.name}: {len(search.trials)} of {search.spec.trials} trials suggested"
            + (f"; it starts again: {briefly(search.restart_causes)}" if search.restart_causes else "")
        )
    if any(verdict.run_id in session.plan.stale for verdict in distinct):
        lines.append("If that can't change their results, `run --accept-stale` keeps the stale runs.")
    try:
        session.check_versions(lambda name: None if spec.packages else installed(name))
    except InputError as error:
        lines.append(f"`run` would stop: {error}.")
    print("\n".join(map(escaping.terminal, lines)))

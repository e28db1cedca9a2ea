"""A study's runs with all that their attempts recorded, for the Study tab and the log folder."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from studies.store.divergence import has_diverged

STATUSES = ("failed", "diverged", "running", "pruned", "pending", "done")
"""A seed has the first of these that one of its stages has."""
RUNS = """
SELECT arm, seed, stage, run_id, r.status, r.error, config::VARCHAR, r.seconds, r.device, r.node,
       r.folder, record
FROM runs AS r LEFT JOIN _states USING (run_id) WHERE study = ? ORDER BY arm, seed, stage
"""


class StoredRun(NamedTuple):
    arm: str
    seed: int
    stage: str
    run_id: str
    status: str
    error: str | None
    config: str
    seconds: float | None
    device: str | None
    node: str | None
    folder: str | None
    record: str | None
    """The JSON of its `Record`, or of its `Heartbeat`."""

    @property
    def outcome(self) -> str:
        return "diverged" if self.status == "failed" and has_diverged(self.error) else self.status

    @property
    def details(self) -> dict[str, Any]:
        return json.loads(self.record or "{}")


Runs = dict[str, dict[int, list[StoredRun]]]
"""By arm and seed."""


def by_arm_and_seed(db: DuckDBPyConnection, study: str) -> Runs:
    arms: Runs = defaultdict(dict)
    for run in map(StoredRun._make, db.execute(RUNS, [study]).fetchall()):
        arms[run.arm].setdefault(run.seed, []).append(run)
    return dict(arms)


def status_of(runs: Sequence[StoredRun]) -> str:
    return min((run.outcome for run in runs), key=STATUSES.index)

"""How long a study has yet to run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple


class OpenRun(NamedTuple):
    stage: str
    seconds: float = 0.0
    fraction: float | None = None
    """How much of it is done, where it says so."""


def seconds_left(
    finished: Iterable[tuple[str, float]], open_runs: Sequence[OpenRun], to_come: float, at_once: int
) -> float | None:
    """`finished` has each run's stage and seconds. A stage yet to run lasts as the others do."""
    seen = defaultdict(list)
    for stage, seconds in [*finished, *((r.stage, r.seconds / r.fraction) for r in open_runs if r.fraction)]:
        seen[stage].append(seconds)
    if not seen:
        return None
    means = {stage: fmean(seconds) for stage, seconds in seen.items()}
    usual = fmean(means.values())
    remaining = [
        max((run.seconds / run.fraction if run.fraction else means.get(run.stage, usual)) - run.seconds, 0)
        for run in open_runs
    ]
    return max([(sum(remaining) + to_come * usual) / at_once, *remaining])

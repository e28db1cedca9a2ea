"""Looks at a study's results while it runs: to add seeds where a verdict is open, and to voice doubts early.

A round is decided only once all runs before it have ended, and from their results alone. Nothing else is
stored, so a driver that starts after a crash goes through the same rounds and arrives where the last one was.
"""

import contextlib
import logging
import time
from typing import TYPE_CHECKING

from studies.plan.plan import Task
from studies.plan.publishing import Publisher
from studies.plan.schedule import Schedule

if TYPE_CHECKING:
    from studies.analysis.scores import Scores

log = logging.getLogger(__name__)

QUIET_SECONDS = 10.0
"""Between two checks. A quicker study has its doubts under its table, and is spared the cost."""
MOST_CHECKED = 200
"""What these many runs don't show can wait for the table."""
OWN_SEED = (
    "The seed may be ignored: the runs of seeds {} and {} both set PyTorch's to {}. If that was before"
    " training, as Hugging Face's Trainer does, pass it the run's seed, or the intervals will be too narrow."
)


class Rounds:
    def __init__(self, schedule: Schedule, publisher: Publisher) -> None:
        self._schedule, self._plan, self._publisher = schedule, schedule.plan, publisher
        self._checked, self._next_count = time.monotonic(), 1
        self._voiced: set[str] = set()
        self._torch_seeds: dict[int, int] = {}
        """The run's own seed, by the one that PyTorch had at its end."""
        schedule.listeners.append(self._on_run_ended)
        self._advance()

    def _on_run_ended(self, task: Task) -> None:
        self._advance()
        self._check_torch_seed(task)
        count, is_due = len(self._schedule.computed), time.monotonic() - self._checked > QUIET_SECONDS
        if self._schedule.open and is_due and self._next_count <= count <= MOST_CHECKED:
            self._checked, self._next_count = time.monotonic(), count + 1 + count // 4
            with contextlib.suppress(OSError):
                self._voice_doubts()

    def _advance(self) -> None:
        plan, schedule, spec = self._plan, self._schedule, self._plan.study.spec
        while spec.looks and not schedule.open and self._has_ended():
            from studies.analysis.comparison import seeds_wanted

            if not (wanted := seeds_wanted(self._scores())):
                return
            arms = (plan.arms[name].model_copy(update={"seeds": [*range(n)]}) for name, n in wanted.items())
            # All are planned before any is queued, since one that fails at once calls this again.
            for run in [run for arm in arms for run in plan.add(arm, plan.design.configs[arm.name])]:
                schedule.add(run.run_id)
            schedule.has_moved = True

    def _has_ended(self) -> bool:
        """A run that was stopped isn't open either."""
        runs = (run.run_id for runs in self._plan.runs.values() for run in runs)
        return all(self._plan.done(run_id) or run_id in self._schedule.failed for run_id in runs)

    def _voice_doubts(self) -> None:
        from studies.analysis.diagnosis import doubts

        for doubt in doubts(self._scores()):
            # The same doubt may name more arms later.
            self._voice(doubt, kind=doubt.rpartition(" have the same ")[2])

    def _check_torch_seed(self, task: Task) -> None:
        """On a GPU, runs with one seed differ a little, so their results wouldn't show it."""
        record = self._plan.done(task.run_id)
        if record is None or record.torch_seed is None or task.stage.kind != "train":
            return
        if (other := self._torch_seeds.setdefault(record.torch_seed, task.seed)) != task.seed:
            self._voice(OWN_SEED.format(other, task.seed, record.torch_seed), kind=OWN_SEED)

    def _voice(self, doubt: str, kind: str) -> None:
        if kind not in self._voiced:
            self._voiced.add(kind)
            log.warning("%s", doubt)

    def _scores(self) -> "Scores":
        """Of the plan as it is now, which the store may not have yet."""
        from studies.analysis.scores import load
        from studies.store.views import connect_to_plan

        plan = self._plan
        runs = [run for runs in plan.runs.values() for run in runs]
        records = filter(None, (plan.done(run_id) for run_id in {run.run_id for run in runs}))
        manifest = self._publisher.manifest(runs, {})
        with connect_to_plan(plan.store, manifest, runs, list(records), self._schedule.failed) as database:
            return load(database, manifest)

"""Stops a study whose runs end without reporting anything, before it has spent more on them."""

import logging
from typing import TYPE_CHECKING

from core.errors import InputError
from studies.plan.plan import Task
from studies.plan.schedule import Schedule
from studies.store.records import UNREPORTED, delete_record

if TYPE_CHECKING:
    from studies.execution.dispatch import Dispatcher

log = logging.getLogger(__name__)

SLOW_SECONDS = 10


class Unreported:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._plan = schedule, schedule.plan

    def _silent(self) -> list[str]:
        return [run_id for run_id, error in self._schedule.failed.items() if error.startswith(UNREPORTED)]

    def _complaint(self) -> str | None:
        """Where other runs do report, it is only a failure of those that don't."""
        plan, silent = self._plan, self._silent()
        if not silent or any(task.stage.must_report and plan.done(key) for key, task in plan.tasks.items()):
            return None
        advice = self._schedule.failed[silent[0]].partition("\n")[2]
        return f"{plan.tasks[silent[0]].title} ended, and reported no result.\n{advice}"

    def check(self) -> None:
        if complaint := self._complaint():
            raise InputError(complaint)

    def watch(self, dispatcher: "Dispatcher") -> None:
        def on_end(task: Task) -> None:
            if dispatcher.is_draining or self._schedule.failed.get(task.run_id, "").startswith(UNREPORTED):
                complaint = self._complaint()
                if (
                    complaint
                    and dispatcher.assignments
                    and not dispatcher.is_draining
                    and self._is_slow(task)
                ):
                    log.warning("%s\nNo more runs start. Those under way go on; Ctrl-C ends them.", complaint)
                dispatcher.is_draining = complaint is not None

        self._schedule.listeners.insert(0, on_end)

    def _is_slow(self, task: Task) -> bool:
        """Otherwise the others end in a moment, and the message comes then."""
        return self._plan.index.results[task.run_id].seconds > SLOW_SECONDS

    def forget(self) -> bool:
        """Removes them from the store, so that they are computed again. Gives whether there were any."""
        for run_id in (silent := self._silent()):
            delete_record(self._plan.store.disk, self._plan.index.results[run_id])
        return bool(silent)

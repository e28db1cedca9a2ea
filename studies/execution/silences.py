"""Warns of a run that has neither printed nor logged for far longer than its peers ever did."""

import logging
from collections import defaultdict
from collections.abc import Mapping

from studies.plan.schedule import Schedule
from studies.store.running import Heartbeat

log = logging.getLogger(__name__)

MIN_SECONDS = 30.0
FACTOR = 5


class Silences:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._signs: dict[str, tuple[object, float]] = {}
        """Each running run's last sign of life, with its age at the time."""
        self._longest: dict[str, float] = defaultdict(float)
        """By run, among the silences that have ended."""
        self.overdue: set[str] = set()

    def update(self, beats: Mapping[str, Heartbeat]) -> None:
        for run_id, beat in beats.items():
            sign = beat.output, beat.clock[-1:], beat.fraction
            last, since = self._signs.setdefault(run_id, (sign, beat.seconds))
            silence = beat.seconds - since
            if sign != last:
                self._signs[run_id] = sign, beat.seconds
                self._longest[run_id] = max(self._longest[run_id], silence)
                self.overdue.discard(run_id)
            elif (
                silence > MIN_SECONDS
                and run_id not in self.overdue
                and silence > FACTOR * self._usual(run_id)
            ):
                self.overdue.add(run_id)
                log.warning(
                    "%s has been silent for %d s, far longer than its peers. `timeout` would end it, and show"
                    " where it is; `ablata debug` runs it in front of you.",
                    self._schedule.plan.tasks[run_id].title,
                    silence,
                )
        self.overdue &= beats.keys()

    def _usual(self, run_id: str) -> float:
        """The longest silence of a peer: of one that has ended, or has at least spoken again."""
        plan = self._schedule.plan
        stage, silences = plan.tasks[run_id].stage.shown_as, []
        for peer in (self._schedule.computed | self._longest.keys()) - {run_id}:
            if plan.tasks[peer].stage.shown_as == stage:
                record, (_, since) = plan.done(peer), self._signs.get(peer, (None, 0.0))
                silences.append(max(self._longest.get(peer, 0.0), record.seconds - since if record else 0.0))
        return max(silences, default=float("inf"))

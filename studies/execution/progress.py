"""Live progress, with an estimate of the time left: one line, rewritten on a terminal."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import TextIO

from studies.execution.dispatch import Dispatcher
from studies.plan.schedule import Schedule
from studies.store.running import Heartbeat, read_running

TERMINAL_SECONDS = 0.5
LOG_SECONDS = 5.0
"""In a log the lines come further apart as the study goes on, up to a minute."""
CLEAR_LINE = "\r\x1b[2K"
BAR_WIDTH = 16


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


class Progress:
    def __init__(
        self, schedule: Schedule, dispatcher: Dispatcher, still_to_add: Callable[[], float], stream: TextIO
    ) -> None:
        self._schedule, self._dispatcher, self._stream = schedule, dispatcher, stream
        self._still_to_add = still_to_add
        self._started = self._shown = time.monotonic()
        self._most_at_once = 1

    def update(self) -> None:
        now, on_terminal = time.monotonic(), self._stream.isatty()
        self._most_at_once = max(
            self._most_at_once, sum(len(work.tasks) for work in self._dispatcher.assignments)
        )
        interval = TERMINAL_SECONDS if on_terminal else min(60, max(LOG_SECONDS, (now - self._started) / 10))
        if now - self._shown < interval:
            return
        self._shown = now
        line = self.line(now - self._started)
        if on_terminal:
            width = os.get_terminal_size(self._stream.fileno()).columns or 80
            print(CLEAR_LINE + line[: width - 1], end="", file=self._stream, flush=True)
        else:
            print(line, file=self._stream, flush=True)

    def close(self) -> None:
        if self._stream.isatty():
            print(CLEAR_LINE, end="", file=self._stream, flush=True)

    def line(self, elapsed: float) -> str:
        schedule, tasks = self._schedule, self._schedule.plan.tasks
        done, failed, waiting = (
            sum(tasks[run_id].stage.kind == "train" for run_id in runs)
            for runs in (schedule.computed, schedule.failed, schedule.open)
        )
        total = done + failed + waiting + round(self._still_to_add())
        running = [task for work in self._dispatcher.assignments for task in work.tasks]
        training = sum(task.stage.kind == "train" for task in running)
        state = (
            f"{training} running"
            if training
            else f"preparing {running[0].stage.shown_as}"
            if running
            else "starting"
        )
        left = self._seconds_left()
        filled = round(BAR_WIDTH * (elapsed / (elapsed + left) if left is not None else 0))
        parts = [
            f"[{'#' * filled:-<{BAR_WIDTH}}] {done}/{total} runs",
            f"{failed} failed" if failed else "",
            state,
            f"{duration(elapsed)} gone",
            "estimating time left" if left is None else f"about {duration(left)} left",
        ]
        return ", ".join(filter(None, parts))

    def _seconds_left(self) -> float | None:
        """A stage that hasn't run yet is taken to last as long as the others."""
        plan, beats = self._schedule.plan, self._heartbeats()
        seen = defaultdict(list)
        for run_id in self._schedule.computed:
            if result := plan.done(run_id):
                seen[plan.tasks[run_id].stage.shown_as, plan.tasks[run_id].stage.kind].append(result.seconds)
        own = {run_id: beat.seconds / beat.fraction for run_id, beat in beats.items() if beat.fraction}
        for run_id, seconds in own.items():
            seen[plan.tasks[run_id].stage.shown_as, plan.tasks[run_id].stage.kind].append(seconds)
        means = {stage: fmean(seconds) for (stage, kind), seconds in seen.items() if kind == "train"}
        if not means:
            return None
        usual = fmean(means.values())
        remaining = [
            own.get(run_id, means.get(plan.tasks[run_id].stage.shown_as, usual))
            - (beats[run_id].seconds if run_id in beats else 0)
            for run_id in self._schedule.open
            if plan.tasks[run_id].stage.kind == "train"
        ]
        work = sum(max(seconds, 0) for seconds in remaining) + self._still_to_add() * usual
        return max([work / self._most_at_once, *remaining])

    def _heartbeats(self) -> dict[str, Heartbeat]:
        with contextlib.suppress(OSError):
            running = read_running(self._schedule.plan.store.disk, self._dispatcher.driver)
            return {run_id: live.heartbeat for run_id, live in running.items()}
        return {}

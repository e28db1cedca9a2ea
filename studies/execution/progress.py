"""Live progress, with an estimate of the time left: one line, rewritten on a terminal."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import TextIO

from studies.analysis.pace import OpenRun, seconds_left
from studies.execution.dispatch import Dispatcher
from studies.execution.silences import Silences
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


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return "estimating time left"
    return f"about {duration(seconds)} left" if round(seconds) else "due to end by now"


def notebook_line(stream: TextIO) -> Callable[[str], None] | None:
    """Redraws one line of a cell's output. None outside a notebook."""
    if not type(stream).__module__.startswith("ipykernel"):
        return None
    display = sys.modules["IPython.display"]
    handle = display.display(display.Pretty(""), display_id=True)
    return lambda line: handle.update(display.Pretty(line))


class Progress:
    def __init__(
        self, schedule: Schedule, dispatcher: Dispatcher, still_to_add: Callable[[], float], stream: TextIO
    ) -> None:
        self._schedule, self._dispatcher, self._stream = schedule, dispatcher, stream
        self._still_to_add = still_to_add
        self._started = self._shown = time.monotonic()
        self._most_at_once = 1
        self._silences = Silences(schedule)
        self._in_notebook = notebook_line(stream)

    def update(self) -> None:
        now, on_terminal = time.monotonic(), self._stream.isatty()
        self._most_at_once = max(
            self._most_at_once, sum(len(work.tasks) for work in self._dispatcher.assignments)
        )
        is_redrawn = on_terminal or self._in_notebook is not None
        interval = TERMINAL_SECONDS if is_redrawn else min(60, max(LOG_SECONDS, (now - self._started) / 10))
        if now - self._shown < interval:
            return
        self._shown = now
        line = self.line(now - self._started)
        if self._in_notebook:
            self._in_notebook(line)
        elif on_terminal:
            width = os.get_terminal_size(self._stream.fileno()).columns or 80
            print(CLEAR_LINE + line[: width - 1], end="", file=self._stream, flush=True)
        else:
            print(line, file=self._stream, flush=True)

    def close(self) -> None:
        if self._in_notebook:
            self._in_notebook("")
        elif self._stream.isatty():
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
        beats = self._heartbeats()
        self._silences.update(beats)
        left = self._seconds_left(beats)
        filled = round(BAR_WIDTH * (elapsed / (elapsed + left) if left is not None else 0))
        parts = [
            f"[{'#' * filled:-<{BAR_WIDTH}}] {done}/{total} runs",
            f"{failed} failed" if failed else "",
            state,
            f"{duration(elapsed)} gone",
            _time_left(left),
        ]
        return ", ".join(filter(None, parts))

    def _seconds_left(self, beats: dict[str, Heartbeat]) -> float | None:
        plan, schedule = self._schedule.plan, self._schedule
        stages = {key: plan.tasks[key].stage for key in schedule.computed | schedule.open}
        training = {key: stage.shown_as for key, stage in stages.items() if stage.kind == "train"}
        finished = [(stage, record.seconds) for key, stage in training.items() if (record := plan.done(key))]
        waiting = [
            OpenRun(stage, beats[key].seconds, beats[key].fraction) if key in beats else OpenRun(stage)
            for key, stage in training.items()
            if key in schedule.open
        ]
        return seconds_left(finished, waiting, self._still_to_add(), self._most_at_once)

    def _heartbeats(self) -> dict[str, Heartbeat]:
        with contextlib.suppress(OSError):
            running = read_running(self._schedule.plan.store.disk, self._dispatcher.driver)
            return {run_id: live.heartbeat for run_id, live in running.items()}
        return {}

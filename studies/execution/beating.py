"""What a worker does beside its runs: it shows that they live, and passes on a request to stop."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from cluster.work import DRAINING, STOPPING
from studies.execution.assignment import Assignment
from studies.execution.attempt import Attempt
from studies.store.files import Files
from studies.store.running import heartbeat_path, write_heartbeats

LOOK_SECONDS = 0.2
FOLDER_SECONDS, BUCKET_SECONDS = 1.0, 5.0
"""From one heartbeat to the next. A bucket charges for each request."""
MOST_SECONDS = 15.0
MOST_TIME_BEATING = 0.01


@contextlib.contextmanager
def beating(assignment: Assignment, files: Files, attempts: Sequence[Attempt]) -> Iterator[None]:
    path, ended = heartbeat_path(assignment.tasks[0].run_id, assignment.driver), threading.Event()
    least = FOLDER_SECONDS if files.is_local else BUCKET_SECONDS

    def beat() -> None:
        seconds, has_beaten = least, False
        while not ended.wait(seconds):
            began, has_beaten = time.thread_time(), True
            with contextlib.suppress(OSError):
                if going := [attempt for attempt in attempts if attempt.outcome is None]:
                    write_heartbeats(
                        files, path, [(attempt.heartbeat(), attempt.points) for attempt in going]
                    )
            seconds = min(max(least, (time.thread_time() - began) / MOST_TIME_BEATING), MOST_SECONDS)
        with contextlib.suppress(OSError):
            if has_beaten:
                files.delete(path)

    def listen() -> None:
        while not ended.wait(LOOK_SECONDS):
            for attempt in attempts:
                # On a node that is being drained, a run without checkpoints may as well try to finish.
                attempt.stop_requested |= STOPPING.is_set() or (DRAINING.is_set() and attempt.can_checkpoint)

    # Two, since a store that is down holds a write up for long.
    threads = [threading.Thread(target=target, daemon=True) for target in (beat, listen)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        threads[0].join()

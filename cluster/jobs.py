"""A job that outlives whoever submitted it, on Ray or on Slurm. Importing this module doesn't import Ray."""

import time
from collections.abc import Iterator
from typing import Protocol

POLL_SECONDS = 1.0
STOP_SECONDS = 60
"""How long a stopped job gets to checkpoint and end before it is killed."""
STOPPED = 130
STARTED = "The cluster is ready"
"""A job prints this once it has passed its checks."""


class Job(Protocol):
    @property
    def id(self) -> str: ...

    def exit_status(self) -> int | None:
        """None while it waits or runs."""

    def output(self) -> str:
        """All that it has printed so far."""

    def stop(self) -> None:
        """Ask it to checkpoint and end."""


def follow(job: Job) -> Iterator[str]:
    """What the job has printed since the last look, which may be nothing, until it ends."""
    seen = 0
    while True:
        ended = job.exit_status() is not None
        text = job.output()
        whole = len(text) if ended else text.rfind("\n") + 1
        yield text[seen:whole]
        if ended:
            return
        seen = max(seen, whole)
        time.sleep(POLL_SECONDS)

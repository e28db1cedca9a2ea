"""What a worker tells a new process to do."""

import signal
from typing import Any, NamedTuple

SHOW_STACKS = signal.SIGURG
"""Makes a run's Python print where its threads are. Other programs ignore it."""


class Call(NamedTuple):
    """One call of a stage's function."""

    function: str
    """`module:function`"""
    config: dict[str, Any]
    run_id: str
    seed: int
    fold: int | None
    dir: str
    inputs: dict[str, str]
    upstream: str | None
    last_step: int
    """Of the checkpoint that it goes on from."""
    trial: int
    """Its number in an Optuna objective's search."""
    pickled: bytes | None


class Launch(NamedTuple):
    folder: str
    variables: dict[str, str]
    command: list[str]
    """Empty where there are `calls`."""
    calls: list[Call]
    roots: list[str]
    """Folders to import the functions from."""
    script: str
    """What the functions find in `sys.argv`."""
    pack: str | None
    """See `Stage.pack`."""
    threads: int
    cpus: float
    gpus: float
    has_resources: bool
    """The study states them."""

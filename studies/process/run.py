"""The `Run` that a training function is handed. It passes everything on to the worker."""

import operator
import threading
import time
from pathlib import Path
from typing import Any

from studies.process.channel import Channel
from studies.process.launch import Call
from studies.process.values import as_values

ASK_SECONDS = 0.05
"""`wants_checkpoint` and `progress` are used at every step, and reach the worker at most this often."""


class Interruption(BaseException):
    """Ends a run from within its own call. Not an `Exception`, so that `except Exception` lets it by."""


class WorkerLink:
    """The other end of the channel."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._lock = channel, threading.Lock()

    def tell(self, *message: Any) -> Any:
        with self._lock:
            self._channel.send(message)
            return self._channel.receive()


class RunHandle:
    """Implements `core.workload.Run`, which a project with its own `core` can't import."""

    def __init__(self, worker: WorkerLink, call: Call, threads: int, device: str) -> None:
        self.seed, self.dir, self.threads, self.device = call.seed, Path(call.dir), threads, device
        self.fold = call.fold
        self.inputs = {name: Path(path) for name, path in call.inputs.items()}
        self.upstream = Path(call.upstream) if call.upstream else None
        self.has_met_stop = False
        self._worker, self._id = worker, call.run_id
        self._fraction: float | None = None
        self._wanted, self._asked, self._told = False, 0.0, 0.0

    @property
    def wants_checkpoint(self) -> bool:
        if time.monotonic() - self._asked > ASK_SECONDS:
            self._wanted, self._asked = self._ask("wants_checkpoint"), time.monotonic()
        return self._wanted

    def log(self, step: int, /, **values: Any) -> None:
        step = operator.index(step)
        if not -(2**63) <= step < 2**63:
            raise ValueError(f"the step {step} doesn't fit in 64 bits")
        self.has_met_stop = self._ask("log", step, as_values(values), self._fraction)
        self._asked = 0.0  # The point may have reached a rung.

    def progress(self, done: int, total: int) -> None:
        self._fraction = float(done / total) if total else None
        if time.monotonic() - self._told > 10 * ASK_SECONDS:
            self._ask("progress", self._fraction)
            self._told = time.monotonic()

    def checkpoint(self) -> None:
        self._asked = 0.0
        self._ask("checkpoint")

    def uses(self, **versions: str) -> None:
        self._ask("uses", {name: str(version) for name, version in versions.items()})

    def suggest(self, name: str, dimension: dict[str, Any]) -> Any:
        value, refusal = self._ask("suggest", name, dimension)
        if refusal:
            raise ValueError(refusal)
        return value

    def should_prune(self) -> bool:
        return self._ask("should_prune")

    def _ask(self, request: str, *arguments: Any) -> Any:
        goes_on, answer = self._worker.tell("run", self._id, request, *arguments)
        if not goes_on:
            raise Interruption
        return answer

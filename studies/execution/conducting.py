"""Takes the runs of one assignment through their process."""

import contextlib
import json
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from studies.execution.assignment import Assignment, Outcome
from studies.execution.attempt import Attempt
from studies.execution.parents import Parent
from studies.execution.process import Process
from studies.plan.placeholders import fill_placeholders
from studies.process.hooks.sitecustomize import NOTES
from studies.process.launch import Call, Launch
from studies.process.preloading import Import
from studies.process.run import Interruption
from studies.process.values import Values, as_numbers

LAST_LINES = 20
EXIT_SECONDS = 30.0
"""For what a function leaves running once it has returned, such as an upload."""
CAUSES = {signal.SIGKILL: ", as when memory runs out", signal.SIGSEGV: ", a segmentation fault"}


class Conductor:
    def __init__(self, assignment: Assignment, attempts: Sequence[Attempt], parent: Parent) -> None:
        self.must_start_cold = False
        self.imports: list[Import] = []
        self.gpu_share = 0.0
        self._assignment, self._attempts = assignment, {attempt.task.run_id: attempt for attempt in attempts}
        self._first, self._workspace = attempts[0], attempts[0].workspace
        self._stage = self._first.task.stage
        self._printed: Values = {}
        observer = self._workspace.observer
        observer.libraries.update(parent.libraries)
        self._process = Process(
            parent, observer, self._workspace.output, reads_lines=bool(self._stage.command)
        )
        self._workspace.folder = self._process.folder

    def conduct(self) -> None:
        """Afterwards each attempt has ended, unless the process must start again."""
        with contextlib.closing(self._process):
            for attempt in self._attempts.values():
                attempt.resume()
            launch = self._launch()
            status = self._process.run(launch, self._on_message, self._on_line)
        self._workspace.has_ended = True
        for attempt in (attempt for attempt in self._attempts.values() if not attempt.has_ended):
            if status == -signal.SIGTERM and not attempt.is_interrupted:
                # As from a node that is being taken away.
                attempt.outcome = Outcome(attempt.task.run_id, lost="its process was told to end")
            elif launch.command and not status:
                attempt.end({name: value for _, name, value in attempt.points} | self._printed, None)
            else:
                attempt.end(None, _crash(launch, status, self._workspace.last_output()))

    def _launch(self) -> Launch:
        first, stage, folder, size = self._first, self._stage, self._workspace.folder, self._assignment.size
        variables = {"ABLATA_SEED": str(first.task.seed), "ABLATA_DIR": str(first.dir), "PWD": folder.path}
        places = {"seed": first.task.seed, "dir": str(first.dir), "upstream": first.upstream or ""}
        command = first.command = fill_placeholders(stage.command, _config(first), places)
        if "-c" in command:
            self._workspace.observer.scan(os.fsencode(" ".join(command)))
        script = os.path.normpath(f"{folder.path}/{stage.script}") if stage.script else ""
        if script:
            depth = stage.function.partition(":")[0].count(".")
            roots = [str(Path(script).parents[depth]), str(Path(script).parent), folder.path]
        else:
            roots = [self._workspace.project.bundle or ""]
        return Launch(
            folder=folder.path,
            variables=self._assignment.variables
            | variables
            | {NOTES: str(self._workspace.notes)}
            | folder.variables,
            command=command,
            calls=[] if command else [_call(attempt) for attempt in self._attempts.values()],
            roots=list(dict.fromkeys(roots)),
            script=script,
            pack=stage.pack,
            threads=self._assignment.threads,
            cpus=size.cpus,
            gpus=size.gpus,
        )

    def _on_message(self, kind: str, *arguments: Any) -> Any:
        if kind == "run":
            run_id, request, *rest = arguments
            try:
                return True, getattr(self._attempts[run_id], request)(*rest)
            except Interruption:
                return False, None
        if kind == "ended":
            self._on_end(*arguments)
        elif kind == "imported":
            (self.imports,) = arguments
        elif kind == "start_cold":
            self.must_start_cold = True
        return None

    def _on_end(
        self, run_id: str, values: Values | None, error: str | None, gpu: str | None, share: float
    ) -> None:
        attempt = self._attempts[run_id]
        attempt.hardware, self.gpu_share = gpu or attempt.hardware, share
        attempt.end(values, error)
        if len(self._attempts) > 1 and error and error.startswith("OutOfMemoryError"):
            attempt.outcome = Outcome(run_id, needs_room=True)
        if all(other.has_ended for other in self._attempts.values()):
            self._process.end_within(EXIT_SECONDS)  # It is stored then, when its files are closed.
        else:
            with contextlib.suppress(OSError):
                attempt.store()

    def _on_line(self, line: bytes) -> None:
        """A line with a `step` is a point of each curve, and the last value of each name is the result."""
        attempt = self._first
        if attempt.is_interrupted or not line.lstrip().startswith(b"{"):
            return
        try:
            values = json.loads(line)
            step, checkpoint = values.pop("step", None), values.pop("checkpoint", False)
        except ValueError:
            return
        numbers = as_numbers(values)
        try:
            if step is not None and (whole := _as_step(step)) is not None:
                attempt.log(whole, {**numbers})
            elif step is not None:
                attempt.warn(f"the step {step!r:.40} isn't a number of 64 bits, so its point is left out")
            self._printed |= numbers
            if checkpoint:
                self._checkpoint_held_still()
        except Interruption:
            self._process.terminate()

    def _checkpoint_held_still(self) -> None:
        """So that its files don't change while they are copied."""
        self._process.signal(signal.SIGSTOP)
        try:
            self._first.checkpoint()
        finally:
            self._process.signal(signal.SIGCONT)


def _config(attempt: Attempt) -> dict[str, Any]:
    """As JSON has it, which is what was hashed."""
    return json.loads(json.dumps(attempt.task.stage.config, sort_keys=True))


def _call(attempt: Attempt) -> Call:
    return Call(
        function=attempt.task.stage.function,
        config=_config(attempt),
        run_id=attempt.task.run_id,
        seed=attempt.task.seed,
        fold=None,
        dir=str(attempt.dir),
        inputs=attempt.inputs,
        upstream=attempt.upstream,
        last_step=max((step for step, _, _ in attempt.points), default=0),
    )


def _as_step(value: Any) -> int | None:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return step if -(2**63) <= (step := int(value)) < 2**63 else None
    return None


def _crash(launch: Launch, status: int, output: str) -> str:
    name = launch.command[0] if launch.command else "its process"
    if status >= 0:
        cause = f"{name} ended with status {status}"
    else:
        known = -status in signal.Signals._value2member_map_
        cause = f"{name} was killed by {signal.Signals(-status).name if known else f'signal {-status}'}"
        cause += CAUSES.get(signal.Signals(-status), "") if known else ""
    lines = output.strip().splitlines()[-LAST_LINES:]
    return "\n".join([": ".join([cause, *lines[-1:]]) if status > 0 else cause, *lines])

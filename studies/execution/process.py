"""The worker's side of a run's process: starts it, answers it, and sees it end."""

import contextlib
import fcntl
import math
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from studies.execution.parents import Parent
from studies.process.channel import Channel
from studies.process.launch import Launch
from studies.sandbox.copies import Copies
from studies.sandbox.folder import Folder
from studies.sandbox.observer import Observer
from studies.sandbox.overlay import Overlay
from studies.sandbox.supervisor import Supervisor
from studies.sandbox.syscalls import filter_program

WITHOUT_SECCOMP = "ABLATA_NO_SECCOMP"
GRACE_SECONDS = 5.0
PIPE_BYTES = 1 << 20
REST_SECONDS = 0.004
"""After a short read, so that a run that prints all the time doesn't wake the worker for each line."""
TICK_SECONDS = 0.1


class Handler(Protocol):
    def on_message(self, kind: str, *arguments: Any) -> Any:
        """What it returns goes back to the process."""

    def on_output(self, data: bytes) -> None: ...

    def on_tick(self) -> None: ...


class Process:
    def __init__(self, parent: Parent, observer: Observer, output: Path, has_terminal: bool) -> None:
        """Forks it, and leaves it waiting for `run`."""
        self._parent, self._stack = parent, contextlib.ExitStack()
        self._log = self._stack.enter_context(output.open("ab", buffering=0))
        self._has_terminal = has_terminal
        self._supervisor: Supervisor | None = None
        self._deadline = math.inf
        self.status: int | None = None
        """The exit status, or minus the signal."""
        ours, theirs = socket.socketpair()
        self._channel = Channel(self._stack.enter_context(ours))
        self._pipe, streams = os.pipe()
        self._stack.callback(os.close, self._pipe)
        os.set_blocking(self._pipe, False)
        with contextlib.suppress(AttributeError, OSError):  # Only Linux can, and only up to a quota.
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        with theirs, os.fdopen(streams, "wb"):
            self.pid = parent.fork([theirs.fileno(), streams, *([0] if has_terminal else [])])
        try:
            self.folder = self._make_folder(observer)
        except BaseException:
            self.close()
            raise

    def _make_folder(self, observer: Observer) -> Folder:
        can_watch = not os.environ.get(WITHOUT_SECCOMP) and _can_look_into(self.pid)
        self._channel.send(filter_program() if can_watch else None)
        self._channel.receive()
        if not self._channel.descriptors:
            return Copies(observer)
        overlay = Overlay(observer)
        self._supervisor = Supervisor(self._channel.descriptors[0], overlay)
        self._stack.callback(self._supervisor.listener.close)
        return overlay

    def run(self, launch: Launch, handler: Handler) -> int:
        """Until it has ended."""
        poll, ended = select.poll(), self._parent.channel.socket.fileno()
        listener = self._supervisor.listener.descriptor if self._supervisor else None
        for source in (ended, self._channel.socket.fileno(), self._pipe, listener):
            if source is not None:
                poll.register(source, select.POLLIN)
        self._channel.send(launch)
        next_tick, rest_until = time.monotonic() + TICK_SECONDS, math.inf
        while self.status is None:
            for source, event in poll.poll(max(0.0, min(next_tick, rest_until) - time.monotonic()) * 1000):
                if source == listener and event & select.POLLIN and self._supervisor:
                    self._supervisor.serve()
                elif source == ended:
                    self.status = self._parent.channel.receive()
                elif source == self._pipe:
                    if (count := self.read_output(handler)) < select.PIPE_BUF * 8:
                        poll.unregister(source)
                        rest_until = (
                            time.monotonic() + REST_SECONDS if count or event & select.POLLIN else math.inf
                        )
                elif source == listener or not self._answer(handler):
                    poll.unregister(source)
            now = time.monotonic()
            if now >= rest_until:
                poll.register(self._pipe, select.POLLIN)
                rest_until = math.inf
            if now >= next_tick and self.status is None:
                self._tick(handler)
                next_tick = time.monotonic() + TICK_SECONDS
        while self.read_output(handler):
            pass
        return self.status

    def _tick(self, handler: Handler) -> None:
        if time.monotonic() >= self._deadline:
            self.signal(signal.SIGKILL)
        handler.on_tick()

    def _answer(self, handler: Handler) -> bool:
        try:
            message = self._channel.receive()
        except EOFError:
            return False
        answer = handler.on_message(*message)
        with contextlib.suppress(ConnectionError):
            self._channel.send(answer)
        return True

    def read_output(self, handler: Handler) -> int:
        """What both streams hold by now. Gives the number of bytes."""
        try:
            chunk = os.read(self._pipe, PIPE_BYTES)
        except BlockingIOError:
            return 0
        with contextlib.suppress(OSError):  # A full disk costs the log, and not the run.
            self._log.write(chunk)
        if self._has_terminal:
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
        handler.on_output(chunk)
        return len(chunk)

    @contextlib.contextmanager
    def held_still(self) -> Iterator[None]:
        self.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)

    def signal(self, number: int) -> None:
        """To it and all that it has started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self.status is None:
                os.killpg(self.pid, number)

    def end_within(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)

    def terminate(self) -> None:
        self.signal(signal.SIGTERM)
        self.end_within(GRACE_SECONDS)

    def close(self) -> None:
        if self.status is None:
            self._parent.close()
        self._stack.close()


def _can_look_into(pid: int) -> bool:
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDWR))
    except OSError:
        return False
    return True

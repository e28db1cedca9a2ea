"""The worker's side of a run's process: starts it, answers it, and sees it end."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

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
CHUNK_BYTES = 1 << 16


class Process:
    def __init__(self, parent: Parent, observer: Observer, output: Path, reads_lines: bool) -> None:
        """Forks it, and leaves it waiting for `run`."""
        self._parent, self._stack = parent, contextlib.ExitStack()
        self._log = self._stack.enter_context(output.open("ab", buffering=0))
        self._lines, self._partial_line = None, b""
        self._supervisor: Supervisor | None = None
        self._deadline: float | None = None
        self.status: int | None = None
        """The exit status, or minus the signal."""
        ours, theirs = socket.socketpair()
        self._channel = Channel(self._stack.enter_context(ours))
        with theirs, contextlib.ExitStack() as given:
            stdout = self._log.fileno()
            if reads_lines:
                self._lines, stdout = os.pipe()
                self._stack.callback(os.close, self._lines)
                given.callback(os.close, stdout)
            self.pid = parent.fork([theirs.fileno(), stdout, self._log.fileno()])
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

    def run(self, launch: Launch, on_message: Callable[..., Any], on_line: Callable[[bytes], None]) -> int:
        """Until it has ended. What `on_message` returns goes back to the process."""
        poll, ended = select.poll(), self._parent.channel.socket.fileno()
        listener = self._supervisor.listener.descriptor if self._supervisor else None
        for source in (ended, self._channel.socket.fileno(), self._lines, listener):
            if source is not None:
                poll.register(source, select.POLLIN)
        self._channel.send(launch)
        while self.status is None:
            timeout = None if self._deadline is None else max(0.0, self._deadline - time.monotonic()) * 1000
            events = poll.poll(timeout)
            if timeout == 0:
                self._deadline = None
                self.signal(signal.SIGKILL)
            for source, event in events:
                if source == listener and event & select.POLLIN and self._supervisor:
                    self._supervisor.serve()
                elif source == ended:
                    self.status = self._parent.channel.receive()
                elif source == listener or not (
                    self._read_lines(on_line) if source == self._lines else self._answer(on_message)
                ):
                    poll.unregister(source)
        while (
            self._lines is not None
            and select.select([self._lines], [], [], 0)[0]
            and self._read_lines(on_line)
        ):
            pass
        on_line(self._partial_line)
        return self.status

    def _answer(self, on_message: Callable[..., Any]) -> bool:
        try:
            message = self._channel.receive()
        except EOFError:
            return False
        answer = on_message(*message)
        with contextlib.suppress(ConnectionError):
            self._channel.send(answer)
        return True

    def _read_lines(self, on_line: Callable[[bytes], None]) -> bool:
        chunk = os.read(self._lines or 0, CHUNK_BYTES)
        with contextlib.suppress(OSError):  # A full disk costs the log, and not the run.
            self._log.write(chunk)
        *lines, self._partial_line = (self._partial_line + chunk).replace(b"\r", b"\n").split(b"\n")
        for line in lines:
            on_line(line)
        return bool(chunk)

    def signal(self, number: int) -> None:
        """To it and all that it has started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self.status is None:
                os.killpg(self.pid, number)

    def end_within(self, seconds: float) -> None:
        self._deadline = self._deadline or time.monotonic() + seconds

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

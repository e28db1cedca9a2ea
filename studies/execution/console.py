"""Keeps the terminal for progress and warnings while Ray's own messages go to a log file."""

import contextlib
import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO
from unittest import mock

from studies.execution.progress import CLEAR_LINE
from studies.store.files import stamp
from studies.store.store import Store


@contextlib.contextmanager
def quiet_console(store: Store) -> Iterator[TextIO]:
    """Gives a stream that still reaches the user. The log ends up in the store's `logs` folder."""
    with contextlib.ExitStack() as stack:
        # In a notebook, `sys.stderr` is something else than the descriptor, and isn't redirected.
        direct = sys.stderr is sys.__stderr__
        stream = stack.enter_context(os.fdopen(os.dup(2), "w", errors="replace")) if direct else sys.stderr
        handler = logging.StreamHandler(stream)
        handler.setFormatter(logging.Formatter((CLEAR_LINE if stream.isatty() else "") + "%(message)s"))
        stack.enter_context(
            mock.patch.multiple(logging.getLogger("studies"), handlers=[handler], propagate=False)
        )
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ablata-log-"))) / "ray.log"
        stack.callback(_keep_log, store, path)
        stack.enter_context(_output_to(path))
        yield stream


def _keep_log(store: Store, path: Path) -> None:
    with contextlib.suppress(OSError):
        store.disk.upload(path, f"logs/{stamp()}.log")


@contextlib.contextmanager
def on_signals(action: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C and SIGTERM call `action`, where Python allows that: in the main thread."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: action()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextlib.contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """All that this process and its children print."""
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with path.open("a", buffering=1, errors="backslashreplace") as file:
        for descriptor in saved:
            os.dup2(file.fileno(), descriptor)
    # Not closed, since a library may keep it for a log handler: it then follows the descriptor.
    stream = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    try:
        with mock.patch.multiple(sys, stdout=stream, stderr=stream):
            yield
    finally:
        _flush(stream)
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def _flush(*streams: Any) -> None:
    for stream in (*streams, sys.stdout, sys.stderr):
        with contextlib.suppress(ValueError, OSError):
            stream.flush()

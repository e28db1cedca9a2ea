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
from typing import TextIO
from unittest import mock

from studies.execution.isolation import output_to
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
        stack.enter_context(output_to(path))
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

"""TensorBoard in this process, on loopback, until it is interrupted."""

import contextlib
import io
import logging
import signal
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pyarrow as pa

from core.errors import InputError
from studies.board.mirror import Mirror
from studies.store.files import DamagedFileError
from studies.store.store import Store

log = logging.getLogger(__name__)

RELOAD_SECONDS = 2
REFRESH_SECONDS = 5.0
"""Longer than TensorBoard's own interval, so that it notices a deleted run before that comes back."""


def serve(store: Store, study: str | None, port: int | None) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="ablata-board-", ignore_cleanup_errors=True) as folder:
        mirror = Mirror(store, study, Path(folder))
        seconds = _refresh(mirror)
        try:
            url = _launch(folder, port)
            print(f"TensorBoard is at {url} (Ctrl-C stops it)", flush=True)
            while True:
                _wake_projector(url)
                time.sleep(max(REFRESH_SECONDS, 4 * seconds))
                seconds = _refresh(mirror)
        finally:
            # TensorBoard's file reader. Were this process killed, it would end by itself as its stdin closed.
            for child in psutil.Process().children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
                    child.wait()


def _refresh(mirror: Mirror) -> float:
    """Gives the CPU time taken, which sets the pause after it: a study may need the same cores."""
    start = time.process_time()
    try:
        mirror.refresh()
    except (OSError, DamagedFileError, pa.ArrowException) as error:
        log.warning("the store can't be read just now: %s", error)
    return min(time.process_time() - start, 15)


def _wake_projector(url: str) -> None:
    """The projector looks for embeddings only when asked, and a page that asks first gets no tab for it."""
    with contextlib.suppress(OSError):
        build_opener(ProxyHandler({})).open(f"{url}data/plugins_listing", timeout=5).close()


def _launch(folder: str, port: int | None) -> str:
    # On its way up, TensorBoard prints notices about TensorFlow and its own flags.
    with contextlib.redirect_stderr(io.StringIO()):
        from tensorboard import program

        board = program.TensorBoard()
        board.configure(logdir=folder, host="127.0.0.1", port=port, reload_interval=RELOAD_SECONDS)
        try:
            return board.launch()
        except program.TensorBoardServerException as error:
            raise InputError(error.msg) from None

"""TensorBoard in this process, on loopback, until it is interrupted."""

import contextlib
import io
import signal
import subprocess
import sys
import tempfile
import threading
import time
from urllib.request import ProxyHandler, build_opener

import psutil

from core.errors import InputError
from studies.board.tab import StudyTab
from studies.store.store import Store

RELOAD_SECONDS = 2


def serve(store: Store, study: str | None, port: int | None, most_runs: int) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="ablata-board-", ignore_cleanup_errors=True) as folder:
        tab = StudyTab(store, study)
        command = [sys.executable, "-P", "-m", "studies.board.following", store.uri, folder, str(most_runs)]
        command += [study] if study else []
        # While TensorBoard starts, so that the first look at a large study waits for little.
        threading.Thread(target=tab.prepare, daemon=True).start()
        try:
            follower = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)
            url = _launch(folder, port, tab)
            print(f"TensorBoard is at {url} (Ctrl-C stops it)", flush=True)
            while follower.poll() is None:
                _wake_projector(url)
                time.sleep(RELOAD_SECONDS)
            raise InputError("TensorBoard's log folder can't be kept up to date; the cause is above")
        finally:
            # Were this process killed, they would end by themselves as their standard input closed.
            for child in psutil.Process().children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
                    child.wait()


def _wake_projector(url: str) -> None:
    """The projector looks for embeddings only when asked, and a page that asks first gets no tab for it."""
    with contextlib.suppress(OSError):
        build_opener(ProxyHandler({})).open(f"{url}data/plugins_listing", timeout=5).close()


def _launch(folder: str, port: int | None, tab: StudyTab) -> str:
    # On its way up, TensorBoard prints notices about TensorFlow and its own flags.
    with contextlib.redirect_stderr(io.StringIO()):
        from tensorboard import default, program

        # It opens on the first plugin, and would put one from an entry point last.
        board = program.TensorBoard([tab, *default.get_plugins()])
        board.configure(logdir=folder, host="127.0.0.1", port=port, reload_interval=RELOAD_SECONDS)
        try:
            return board.launch()
        except program.TensorBoardServerException as error:
            raise InputError(error.msg) from None

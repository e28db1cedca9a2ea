"""Starting, finding and ending the processes of one test bed."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import psutil

from cluster.local import PRIVATE_SETTINGS

T = TypeVar("T")
PATIENCE_SECONDS = 400


def private_environment(home: Path) -> dict[str, str]:
    """One in which neither Ray nor the S3 client looks beyond this machine."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # Without it the dashboard probes for a cloud.
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_", "AWS_", "ABLATA_")) and not name.lower().endswith("_proxy")
    }
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    own = {"HOME": str(home), "PATH": path, "AWS_EC2_METADATA_DISABLED": "true", "OMP_NUM_THREADS": "1"}
    return kept | PRIVATE_SETTINGS | own


def wait_for(found: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS) -> T:
    deadline = time.monotonic() + seconds
    while not (value := found()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.3)
    return value


def marked(name: str, value: str) -> Iterator[psutil.Process]:
    """The processes that have inherited an environment variable."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(name) == value:
                yield process


def kill(processes: list[psutil.Process]) -> None:
    """All are frozen first, so that none sees another die, as when a machine loses power."""
    for end in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                end(process)

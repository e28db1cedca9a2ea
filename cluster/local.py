"""A Ray cluster of this machine alone: on loopback, silent to the outside, and gone when its driver is."""

import contextlib
import os
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from cluster import janitor, machine, ray_private
from cluster.work import ClusterError, last_line

PRIVATE_SETTINGS = {
    # Otherwise Ray looks up a route to a public address, and binds most ports on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
OBJECT_STORE_BYTES = 256 * 2**20
"""Data travels through the result store, so Ray's own needs little of the shared memory."""
STARTS = 2
"""Ray gives its own processes 30 s to come up, which a busy machine can miss."""


@contextlib.contextmanager
def local_cluster(**options: Any) -> Iterator[None]:
    """Start Ray and connect to it. The options go to `ray.init`."""
    machine.refuse_unsupported()
    mark = secrets.token_hex(8)
    scratch, folder = tempfile.mkdtemp(prefix="ablata-runs-"), machine.folder_for_ray()
    settings = PRIVATE_SETTINGS | {janitor.MARK: mark, janitor.SCRATCH: scratch}
    with _janitor(mark, scratch, folder), mock.patch.dict(os.environ, settings):
        import ray

        with ray_private.without_dashboard(), ray_private.on_loopback_in_own_groups():
            # Ray puts the working folder on each worker's import path, where `core` would hide ours.
            with contextlib.chdir(folder):
                _start(ray_private.init_options(folder) | options)
            try:
                yield
            finally:
                ray.shutdown()


def _start(options: dict[str, Any]) -> None:
    import ray

    share = machine.share()
    usual: dict[str, Any] = {
        "object_store_memory": OBJECT_STORE_BYTES,
        "num_cpus": share.cpus,
        "num_gpus": share.gpus,
    }
    for starts_left in reversed(range(STARTS)):
        try:
            ray.init("local", include_dashboard=False, log_to_driver=False, **usual | options)
            return
        except Exception as error:
            ray.shutdown()
            if not re.search(r"timed? ?out|failed to (start|connect)", str(error), re.IGNORECASE):
                raise ClusterError(f"Ray can't start on this machine: {last_line(error)}") from error
            if not starts_left:
                raise ClusterError(
                    f"Ray didn't start in time, {STARTS} times over; the machine may be too busy (its load is"
                    f" {os.getloadavg()[0]:.0f} on {os.cpu_count()} cores), so try again later"
                ) from error


@contextlib.contextmanager
def _janitor(mark: str, *folders: str) -> Iterator[None]:
    # In a session of its own, so that a signal to the driver's whole group spares it.
    command = [sys.executable, "-P", str(Path(janitor.__file__)), mark, *folders]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield

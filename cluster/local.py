"""A Ray cluster of this machine alone: on loopback, silent to the outside, and gone when its driver is."""

import contextlib
import functools
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from cluster import janitor

PRIVATE_SETTINGS = {
    # Otherwise Ray looks up a route to a public address, and binds most ports on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
OBJECT_STORE_BYTES = 256 * 2**20
"""Data travels through the result store, so Ray's own needs little of the shared memory."""


@contextlib.contextmanager
def local_cluster(**options: Any) -> Iterator[None]:
    """Start Ray and connect to it. The options go to `ray.init`."""
    mark = secrets.token_hex(8)
    folder = tempfile.mkdtemp(prefix="ablata-ray-")
    settings = PRIVATE_SETTINGS | {janitor.MARK: mark, janitor.SCRATCH: folder}
    with _janitor(mark, folder), mock.patch.dict(os.environ, settings):
        import ray
        from ray._private import node, ray_constants, services

        defaults: dict[str, Any] = {
            "object_store_memory": OBJECT_STORE_BYTES,
            "log_to_driver": False,
            "_system_config": {"worker_niceness": 0},
        }
        with (
            # The caller may have imported Ray before the environment was set.
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            # Even without a dashboard, this process starts, and probes cloud metadata addresses.
            mock.patch.object(node.Node, "start_api_server"),
            # A signal to the driver's whole group, as `timeout` sends, would end Ray before its runs stop.
            mock.patch.object(services, "ConsolePopen", functools.partial(subprocess.Popen, process_group=0)),
        ):
            # Ray puts the working folder on each worker's import path, where `core` would hide ours.
            with contextlib.chdir(folder):
                ray.init("local", include_dashboard=False, _temp_dir=folder, **defaults | options)
            try:
                yield
            finally:
                ray.shutdown()


@contextlib.contextmanager
def _janitor(mark: str, folder: str) -> Iterator[None]:
    # In a session of its own, so that a signal to the driver's whole group spares it.
    command = [sys.executable, "-P", str(Path(janitor.__file__)), mark, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield

"""One Ray node, on free ports and silent to the outside, for as long as standard input stays open.

`ray start` has fixed ports for some of its servers, so that two jobs on one host collide, and its dashboard
process probes cloud metadata addresses even when the dashboard is off.
"""

import contextlib
import os
import shutil
import socket
import sys
import tempfile
import time
from typing import Any
from unittest import mock

from cluster.local import OBJECT_STORE_BYTES, PRIVATE_SETTINGS
from cluster.work import last_line

READY = "ready"
HEAD_SECONDS = 300


def environment(on_loopback: bool) -> dict[str, str]:
    """To be set before Ray is imported."""
    return PRIVATE_SETTINGS | ({} if on_loopback else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"})


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def serve(address: str, head: bool, **options: Any) -> None:
    """Prints READY, or an error. The options are those of `RayParams`."""
    # Not under TMPDIR, which on a cluster is often too long a path for Ray's sockets.
    folder = tempfile.mkdtemp(prefix="ablata-", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
    try:
        try:
            node = _start(address, head, {"temp_dir": folder} | options)
        except Exception as error:
            print(f"error: Ray can't start on {socket.gethostname()}: {last_line(error)}", flush=True)
            raise
        print(READY, flush=True)
        sys.stdin.read()
        node.kill_all_processes(check_alive=False, allow_graceful=False)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _start(address: str, head: bool, options: dict[str, Any]) -> Any:
    from ray._private import node, parameter, services

    host, _, port = address.rpartition(":")
    if not head:
        _await_head(host, int(port))
    place = {"gcs_server_port": int(port), "no_monitor": True} if head else {"gcs_address": address}
    parameters = parameter.RayParams(
        object_store_memory=OBJECT_STORE_BYTES,
        include_log_monitor=False,  # type: ignore[arg-type]
        dashboard_agent_listen_port=0,
        **place,
        **options,
    )
    without_dashboard = mock.patch.object(node.Node, "start_api_server")
    with contextlib.nullcontext() if options.get("include_dashboard") else without_dashboard:
        started = node.Node(parameters, head=head)
    services.wait_for_node(address, started.plasma_store_socket_name, timeout=HEAD_SECONDS)
    return started


def _await_head(host: str, port: int) -> None:
    deadline = time.monotonic() + HEAD_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=5):
            return
        time.sleep(0.5)
    raise TimeoutError(f"the head at {host}:{port} can't be reached")

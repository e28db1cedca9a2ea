"""One Ray node, on free ports and silent to the outside, for as long as standard input stays open.

`ray start` has fixed ports for some of its servers, so that two jobs on one host collide, and its dashboard
process probes cloud metadata addresses even when the dashboard is off.
"""

import contextlib
import shutil
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from cluster import machine, ray_private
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
    folder = machine.folder_for_ray()
    try:
        try:
            end = _start(address, head, {"temp_dir": folder} | options)
        except Exception as error:
            print(f"error: Ray can't start on {socket.gethostname()}: {last_line(error)}", flush=True)
            raise
        print(READY, flush=True)
        sys.stdin.read()
        end()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _start(address: str, head: bool, options: dict[str, Any]) -> Callable[[], None]:
    host, _, port = address.rpartition(":")
    if not head:
        _await_head(host, int(port))
    place = {"gcs_server_port": int(port), "no_monitor": True} if head else {"gcs_address": address}
    usual = {
        "object_store_memory": OBJECT_STORE_BYTES,
        "include_log_monitor": False,
        "dashboard_agent_listen_port": 0,
    }
    with contextlib.nullcontext() if options.get("include_dashboard") else ray_private.without_dashboard():
        return ray_private.start_node(address, head, HEAD_SECONDS, **usual, **place, **options)


def _await_head(host: str, port: int) -> None:
    deadline = time.monotonic() + HEAD_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=5):
            return
        time.sleep(0.5)
    raise TimeoutError(f"the head at {host}:{port} can't be reached")

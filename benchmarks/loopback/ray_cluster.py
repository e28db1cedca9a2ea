"""A Ray cluster on loopback, with a token, the Jobs API and declared GPUs, whose nodes can be killed."""

import contextlib
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.loopback.processes import kill, marked, wait_for
from cluster.node import READY, free_port

HEAD = "head"
MARK = "LOOPBACK_NODE_FOLDER"
START = "import json, sys; from cluster.node import serve; serve(**json.loads(sys.argv[1]))"
# By default Ray takes 20 s to give a dead node up.
SYSTEM_SETTINGS = {"health_check_period_ms": 700, "health_check_initial_delay_ms": 0, "worker_niceness": 0}


class LoopbackCluster:
    def __init__(self, environment: dict[str, str], size: int = 3) -> None:
        self.token = secrets.token_hex(16)
        self.environment = environment | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token}
        self.names = [HEAD, *(f"node-{number}" for number in range(1, size))]
        self.address = self.url = ""
        # Short, since Ray's sockets lie below it.
        self._folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
        self._nodes: dict[str, subprocess.Popen[str]] = {}

    def start(self) -> None:
        self.address, self.url = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        for name in self.names:
            self.start_node(name)
        for name in self.names:
            self.await_node(name)

    def start_node(self, name: str, **environment: str) -> None:
        """Each has a folder of its own, so that shipped files have another path on each."""
        folder = self._folder / name
        folder.mkdir(exist_ok=True)
        options = {"address": self.address, "head": name == HEAD, "node_name": name, "temp_dir": str(folder)}
        options |= {"num_cpus": 1, "num_gpus": 1}
        if name == HEAD:
            # As `ray start` does. Otherwise a job joins whichever of this machine's clusters Ray finds first.
            (folder / "ray_current_cluster").write_text(self.address)
            port = int(self.url.rpartition(":")[2])
            options |= {"include_dashboard": True, "dashboard_port": port, "_system_config": SYSTEM_SETTINGS}
        with (self._folder / f"{name}.log").open("w") as log:
            self._nodes[name] = subprocess.Popen(
                [sys.executable, "-c", START, json.dumps(options)],
                env=self.environment | {MARK: str(folder), "LOOPBACK_NODE": name} | environment,
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
            )

    def await_node(self, name: str) -> None:
        log = self._folder / f"{name}.log"
        wait_for(
            lambda: READY in log.read_text().splitlines() or self._nodes[name].poll(), f"{name} to start"
        )
        if self._nodes[name].poll():
            raise RuntimeError(log.read_text())

    def processes(self, name: str) -> list[psutil.Process]:
        # Ray's workers overwrite their environment with their title, but they stay descendants.
        found = {*marked(MARK, str(self._folder / name))}
        with contextlib.suppress(psutil.Error):
            found.update(psutil.Process(self._nodes[name].pid).children(recursive=True))
        return list(found)

    def kill_node(self, name: str) -> None:
        kill(self.processes(name))
        self._nodes.pop(name).communicate()

    def kill(self) -> None:
        for name in list(self._nodes):
            self.kill_node(name)

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

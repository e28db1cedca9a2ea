"""A Ray cluster with a token, the Jobs API and declared GPUs, whose nodes can be killed."""

import contextlib
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import psutil

from benchmarks.loopback.hosts import Host
from benchmarks.loopback.processes import kill, marked, wait_for
from benchmarks.loopback.relay import Relay
from cluster.node import READY, free_port
from cluster.ray_jobs import Dashboard
from core.gpu_probe import TRUST_GPUS

HEAD = "head"
NAMES = (HEAD, "node-1", "node-2")
MARK = "LOOPBACK_NODE_FOLDER"
START = "import json, sys; from cluster.node import serve; serve(**json.loads(sys.argv[1]))"
# By default Ray takes 20 s to give a dead node up.
SYSTEM_SETTINGS = {"health_check_period_ms": 700, "health_check_initial_delay_ms": 0, "worker_niceness": 0}
# And a minute for one whose packets vanish.
ACROSS_HOSTS = {"health_check_timeout_ms": 2000}


class LoopbackCluster:
    def __init__(self, environment: dict[str, str], hosts: Mapping[str, Host] | None = None) -> None:
        """Without `hosts`, all nodes are on this machine's loopback. With them, the head only drives."""
        self.token = secrets.token_hex(16)
        self.environment = environment | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            TRUST_GPUS: "1",
        }
        self.address = self.url = self._near_url = ""
        # Short, since Ray's sockets lie below it.
        self._folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
        self._hosts, self._relay = hosts or {}, Relay(Host(self._folder), ("", 0))
        self._nodes: dict[str, subprocess.Popen[str]] = {}

    def host(self, name: str) -> Host:
        return self._hosts.get(name) or Host(self._folder / name)

    @property
    def dashboard(self) -> Dashboard:
        return Dashboard(self._near_url, {"Authorization": f"Bearer {self.token}"})

    def start(self) -> None:
        head, port = self.host(HEAD), free_port()
        self.address, self.url = f"{head.ip}:{free_port()}", f"http://{head.ip}:{port}"
        self._relay.close()
        self._relay = Relay(head, (head.ip, port))
        self._near_url = self._relay.listen(Host(self._folder))
        for name in NAMES:
            self.start_node(name)
        for name in NAMES:
            self.await_node(name)

    def start_node(self, name: str, **environment: str) -> None:
        """Each has a folder of its own, so that shipped files have another path on each."""
        host = self.host(name)
        folder = host.folder
        folder.mkdir(exist_ok=True)
        options = {"address": self.address, "head": name == HEAD, "node_name": name, "temp_dir": str(folder)}
        options |= dict.fromkeys(("num_cpus", "num_gpus"), int(name != HEAD or not self._hosts))
        options |= {"node_ip_address": host.ip} if self._hosts else {}
        if name == HEAD:
            # As `ray start` does. Otherwise a job joins whichever of this machine's clusters Ray finds first.
            (folder / "ray_current_cluster").write_text(self.address)
            port, settings = int(self.url.rpartition(":")[2]), ACROSS_HOSTS if self._hosts else {}
            options |= {"include_dashboard": True, "dashboard_host": host.ip, "dashboard_port": port}
            options |= {"_system_config": SYSTEM_SETTINGS | settings}
        environment |= host.environment | {MARK: str(folder), "LOOPBACK_NODE": name}
        with (self._folder / f"{name}.log").open("w") as log:
            self._nodes[name] = subprocess.Popen(
                host.command([sys.executable, "-c", START, json.dumps(options)], folder),
                env=self.environment | environment,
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
            if "timed out during startup" not in log.read_text():
                raise RuntimeError(log.read_text())
            # Ray allows itself 30 s, and a whole cluster shares this machine.
            if name == HEAD:
                self.kill()
                self.start()
            else:
                self.restart_node(name)

    def processes(self, name: str) -> list[psutil.Process]:
        # Ray's workers overwrite their environment with their title, but they stay descendants.
        found = {*marked(MARK, str(self.host(name).folder))}
        with contextlib.suppress(psutil.Error):
            found.update(psutil.Process(self._nodes[name].pid).children(recursive=True))
        return list(found)

    def is_up(self, name: str) -> bool:
        """A node that the head has given up, or that is drained, ends itself."""
        for process in self.processes(name):
            with contextlib.suppress(psutil.Error):
                if process.name() == "raylet" and process.status() != psutil.STATUS_ZOMBIE:
                    return True
        return False

    def restart_node(self, name: str) -> None:
        self.kill_node(name)
        self.start_node(name)
        self.await_node(name)

    def drain(self, name: str, seconds: int) -> bool:
        """As a cloud does before it takes a machine back. False where the head has no such node."""
        nodes = self.dashboard.ask("GET", "v0/nodes").json()["data"]["result"]["result"]
        ids = [node["node_id"] for node in nodes if (node["node_name"], node["state"]) == (name, "ALIVE")]
        for node_id in ids:
            words = ["ray", "drain-node", f"--address={self.address}", f"--node-id={node_id}"]
            words += ["--reason=DRAIN_NODE_REASON_PREEMPTION", "--reason-message=test"]
            head = self.host(HEAD)
            command = head.command([*words, f"--deadline-remaining-seconds={seconds}"], head.folder)
            subprocess.run(command, env=self.environment | head.environment, capture_output=True, check=True)
        return bool(ids)

    def kill_node(self, name: str) -> None:
        kill(self.processes(name))
        self._nodes.pop(name).communicate()

    def kill(self) -> None:
        for name in list(self._nodes):
            self.kill_node(name)

    def close(self) -> None:
        self.kill()
        self._relay.close()
        shutil.rmtree(self._folder, ignore_errors=True)

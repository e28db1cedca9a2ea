"""A Ray cluster on the nodes of the Slurm job that this process runs in, for as long as it is needed."""

import contextlib
import ipaddress
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from unittest import mock

from cluster.node import READY, environment, free_port, serve
from cluster.slurm import WARNING_SIGNAL, call, field
from cluster.work import ClusterError

END_SECONDS = 20


class TimeLimit:
    """Turns Slurm's warning into the SIGTERM on which a study checkpoints and ends."""

    def __init__(self) -> None:
        self.is_near = False
        signal.signal(signal.Signals[f"SIG{WARNING_SIGNAL}"], self._warned)
        # Until a study listens for it, SIGTERM should still end the cluster in order.
        signal.signal(signal.SIGTERM, signal.default_int_handler)

    def _warned(self, *_: object) -> None:
        self.is_near = True
        signal.raise_signal(signal.SIGTERM)

    def requeue(self) -> None:
        """Slurm ends this process in return."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        call("scontrol", "requeue", os.environ["SLURM_JOB_ID"])
        time.sleep(END_SECONDS)


@contextlib.contextmanager
def allocated_cluster() -> Iterator[str]:
    """Gives the head's address. The token is this cluster's alone, and lives only in the environment."""
    here = os.environ["SLURMD_NODENAME"]
    names = call("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    host = _own_address([name for name in names if name != here])
    address = f"{host}:{free_port()}"
    settings = environment(ipaddress.ip_address(host).is_loopback)
    settings |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    command = [
        "srun", f"--nodes={len(names)}", f"--ntasks={len(names)}", "--ntasks-per-node=1", "--export=ALL",
        f"--cpus-per-task={os.environ['SLURM_CPUS_PER_TASK']}", "--mpi=none", "--kill-on-bad-exit=0",
        "--wait=0", sys.executable, "-m", "cluster.allocation", address, here,
    ]  # fmt: skip
    with (
        mock.patch.dict(os.environ, settings),
        # The nodes end when their standard input does.
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as step,
    ):
        try:
            _await_nodes(step, len(names))
            yield address
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                step.communicate(timeout=END_SECONDS)
            step.kill()


def _own_address(others: list[str]) -> str:
    """As the other nodes reach it. A host's own name often stands for its loopback address."""
    if not others:
        return "127.0.0.1"
    return address_towards(field(call("scontrol", "show", "node", others[0]), "NodeAddr"))


def address_towards(host: str) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((host, 1))  # Sends nothing.
        return route.getsockname()[0]


def _await_nodes(step: "subprocess.Popen[str]", count: int) -> None:
    for line in step.stdout or ():
        if line.startswith("error: "):
            raise ClusterError(line.removeprefix("error: ").strip())
        count -= line.strip() == READY
        if not count:
            return
    raise ClusterError("Ray didn't start on the allocation; the lines above say why")


def _serve_this_node(address: str, head: str) -> None:
    name = os.environ["SLURMD_NODENAME"]
    # Where Slurm doesn't confine devices, a job without GPUs would see all of the node's.
    granted = os.environ.get("CUDA_VISIBLE_DEVICES", "") if "SLURM_STEP_GPUS" in os.environ else ""
    os.environ["CUDA_VISIBLE_DEVICES"] = granted
    serve(
        address,
        head=name == head,
        node_name=name,
        node_ip_address=address_towards(address.rpartition(":")[0]),
        num_cpus=int(os.environ["SLURM_CPUS_PER_TASK"]),
        num_gpus=len(granted.split(",")) if granted else 0,
    )


if __name__ == "__main__":
    _serve_this_node(*sys.argv[1:])

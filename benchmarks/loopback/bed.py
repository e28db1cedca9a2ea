"""A cluster, an S3 server, a small disk and a study, used through the command line."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.loopback.hosts import Host, SeparateHost, network
from benchmarks.loopback.processes import private_environment
from benchmarks.loopback.ray_cluster import NAMES, LoopbackCluster
from benchmarks.loopback.s3 import S3Server
from cluster.ray_jobs import RayJob

ABLATA = str(Path(sys.executable).with_name("ablata"))
DISK_SIZE = "128m"
LAPTOP, S3 = "laptop", "s3"
WRONG_SECONDS = 600


class Workplace:
    """A copy of the study, and the ledger in which its runs note their starts."""

    def __init__(self, folder: Path, host: Host | None = None) -> None:
        self.folder, self.host, self._ledgers = folder / "project", host or Host(folder), list[Path]()
        shutil.copytree(Path(__file__).with_name("study"), self.folder)
        self.environment = (
            private_environment(folder / "home") | self.host.environment | self.ledger_in(folder)
        )

    def ledger_in(self, folder: Path) -> dict[str, str]:
        """Gives the environment of the runs that keep it."""
        self._ledgers.append(folder / "ledger")
        self._ledgers[-1].mkdir()
        self.begin(pace=0)
        return {"LOOPBACK_LEDGER": str(self._ledgers[-1])}

    def begin(self, pace: float) -> None:
        for ledger in self._ledgers:
            (ledger / "starts").write_text("")
        self.set_pace(pace)

    def set_pace(self, seconds_a_step: float) -> None:
        for ledger in self._ledgers:
            (ledger / "next").write_bytes(bytes(round(1000 * seconds_a_step)))
            (ledger / "next").replace(ledger / "pace")

    def starts(self) -> list[dict[str, Any]]:
        lines = [
            line for ledger in self._ledgers for line in (ledger / "starts").read_text().split("\n")[:-1]
        ]
        return sorted(map(json.loads, lines), key=lambda start: start["time"])

    def start(self, *arguments: str, **environment: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            self.host.command([ABLATA, *arguments], self.folder),
            cwd=self.folder,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def ablata(self, *arguments: str, status: int | None = 0, **environment: str) -> tuple[str, str]:
        """Standard output and error."""
        process = self.start(*arguments, **environment)
        output, errors = process.communicate()
        if status not in (None, process.returncode):
            raise RuntimeError(f"ablata {arguments[0]} ended with {process.returncode}:\n{output}{errors}")
        return output, errors


class Bed(Workplace):
    s3: S3Server
    cluster: LoopbackCluster
    disk: Path
    """Holds the nodes' scratch files, and stores that are a shared folder; of separate hosts, only one's."""
    hosts: dict[str, SeparateHost]
    """Empty where all is on loopback."""

    def submit(self, store: str, *changes: str) -> RayJob:
        options = [f"--set={change}" for change in changes]
        output, _ = self.ablata("submit", "study.yaml", *options, *self.places(store), "--detach")
        return self.job(output.strip())

    def places(self, store: str) -> list[str]:
        return ["--address", self.cluster.url, "--store", store]

    def job(self, name: str) -> RayJob:
        return RayJob(self.cluster.dashboard, name)


@contextlib.contextmanager
def running_bed(folder: Path) -> Iterator[Bed]:
    """All on loopback. Meanwhile this process can read the S3 server's stores too."""
    bed = Bed(folder)
    with _small_disk(folder / "disk") as bed.disk:
        bed.hosts = {}
        with _serving(bed, Host(folder), {"TMPDIR": str(bed.disk / "scratch")}):
            yield bed


@contextlib.contextmanager
def separate_bed() -> Iterator[Bed]:
    """The laptop, the S3 server, the head and two workers are hosts of their own.

    One worker's clock is 10 minutes ahead, and the laptop's 10 minutes behind.
    """
    with contextlib.ExitStack() as stack:
        # Short, since Ray's sockets lie below it.
        common = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hosts-", dir="/tmp")))
        folders = {name: common / name for name in (LAPTOP, S3, *NAMES)}
        for folder in folders.values():
            folder.mkdir()
        disk = stack.enter_context(_small_disk(folders[NAMES[1]] / "disk"))
        hosts = stack.enter_context(network(folders))
        bed = Bed(folders[LAPTOP], hosts[LAPTOP])
        bed.hosts, bed.disk = hosts, disk
        hosts[NAMES[1]].environment["TMPDIR"] = str(disk / "scratch")
        for name in NAMES:
            hosts[name].environment |= bed.ledger_in(folders[name])
        hosts[NAMES[2]].set_clock(WRONG_SECONDS)
        hosts[LAPTOP].set_clock(-WRONG_SECONDS)
        stack.enter_context(_serving(bed, hosts[S3], {}))
        yield bed


@contextlib.contextmanager
def _serving(bed: Bed, s3: Host, on_nodes: dict[str, str]) -> Iterator[None]:
    with serving_s3(s3) as bed.s3:
        (bed.disk / "scratch").mkdir()
        bed.environment |= bed.s3.keys
        with contextlib.closing(LoopbackCluster(bed.environment | on_nodes, bed.hosts)) as bed.cluster:
            bed.environment["RAY_AUTH_TOKEN"] = bed.cluster.token
            bed.cluster.start()
            yield


@contextlib.contextmanager
def serving_s3(host: Host) -> Iterator[S3Server]:
    """Meanwhile this process has its keys."""
    aws = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}
    with mock.patch.dict(os.environ, aws), contextlib.closing(S3Server(host)) as server:
        os.environ.update(server.keys)
        yield server


@contextlib.contextmanager
def _small_disk(folder: Path) -> Iterator[Path]:
    """A plain folder where this user may not mount."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "tmpfs", str(folder)]
    subprocess.run(mount, capture_output=True, check=False)
    try:
        yield folder
    finally:
        if folder.is_mount():
            subprocess.run(["umount", "--lazy", str(folder)], check=True)

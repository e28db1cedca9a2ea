"""A cluster, an S3 server, a small disk and a study, used through the command line."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.loopback.processes import private_environment
from benchmarks.loopback.ray_cluster import LoopbackCluster
from benchmarks.loopback.s3 import S3Server
from cluster.ray_jobs import Dashboard, RayJob

ABLATA = str(Path(sys.executable).with_name("ablata"))
DISK_SIZE = "128m"


class Workplace:
    """A copy of the study, and the ledger in which its runs note their starts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._ledger = folder / "project", folder / "ledger"
        shutil.copytree(Path(__file__).with_name("study"), self.folder)
        self._ledger.mkdir()
        self.environment = private_environment(folder / "home") | {"LOOPBACK_LEDGER": str(self._ledger)}
        self.begin(pace=0)

    def begin(self, pace: float) -> None:
        (self._ledger / "starts").write_text("")
        self.set_pace(pace)

    def set_pace(self, seconds_a_step: float) -> None:
        (self._ledger / "next").write_bytes(bytes(round(1000 * seconds_a_step)))
        (self._ledger / "next").replace(self._ledger / "pace")

    def starts(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self._ledger / "starts").read_text().split("\n")[:-1]]

    def start(self, *arguments: str, **environment: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [ABLATA, *arguments],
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
    """Holds the nodes' scratch files, and stores that are a shared folder."""

    def submit(self, store: str, *changes: str) -> RayJob:
        options = [f"--set={change}" for change in changes]
        output, _ = self.ablata("submit", "study.yaml", *options, *self.places(store), "--detach")
        return self.job(output.strip())

    def places(self, store: str) -> list[str]:
        return ["--address", self.cluster.url, "--store", store]

    def job(self, name: str) -> RayJob:
        dashboard = Dashboard(self.cluster.url, {"Authorization": f"Bearer {self.cluster.token}"})
        return RayJob(dashboard, name)


@contextlib.contextmanager
def running_bed(folder: Path) -> Iterator[Bed]:
    """Meanwhile this process can read the S3 server's stores too."""
    bed = Bed(folder)
    with contextlib.ExitStack() as stack:
        aws = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}
        stack.enter_context(mock.patch.dict(os.environ, aws))
        bed.s3 = stack.enter_context(contextlib.closing(S3Server(folder / "s3")))
        os.environ.update(bed.s3.keys)
        bed.disk = stack.enter_context(_small_disk(folder / "disk"))
        (bed.disk / "scratch").mkdir()
        bed.environment |= bed.s3.keys
        on_nodes = bed.environment | {"TMPDIR": str(bed.disk / "scratch")}
        bed.cluster = stack.enter_context(contextlib.closing(LoopbackCluster(on_nodes)))
        bed.environment["RAY_AUTH_TOKEN"] = bed.cluster.token
        bed.cluster.start()
        yield bed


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

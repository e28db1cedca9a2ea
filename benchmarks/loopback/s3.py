"""SeaweedFS as an S3 server on its host's loopback, behind a relay."""

import contextlib
import json
import secrets
import shutil
import subprocess

import psutil
import pyarrow.fs

from benchmarks.loopback.hosts import Host
from benchmarks.loopback.processes import kill, wait_for
from benchmarks.loopback.relay import Relay
from cluster.node import free_port

BUCKET = "results"
REGION = "us-east-1"
SERVERS = ("master", "volume", "filer", "s3")


def is_installed() -> bool:
    return shutil.which("weed") is not None


class S3Server:
    def __init__(self, host: Host) -> None:
        folder = host.folder / "s3"
        folder.mkdir(parents=True, exist_ok=True)
        self.keys, self.reader_keys = (
            {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
            for _ in range(2)
        )
        identities = [_identity(self.keys, ["Admin"]), _identity(self.reader_keys, ["Read", "List"])]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        ports = {f"-{name}.port{kind}": free_port() for name in SERVERS for kind in ("", ".grpc")}
        command = [
            "weed", "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json", "-ip=127.0.0.1",
            "-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256",
            "-volume.max=64", "-master.electionTimeout=1s", "-master.heartbeatInterval=100ms",
            *(f"{option}={port}" for option, port in ports.items()),
        ]  # fmt: skip
        with (folder / "weed.log").open("w") as log:
            self._process = subprocess.Popen(
                host.command(command, folder), cwd=folder, stdout=log, stderr=log
            )
        self.relay = Relay(host, ("127.0.0.1", ports["-s3.port"]))
        self._address, self._near_address = self.relay.listen(host), self.relay.listen(Host(folder))
        try:
            wait_for(self._make_bucket, "the S3 server")
        except BaseException:
            self.close()
            raise

    def _make_bucket(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError("the S3 server has ended; see weed.log")
        store = pyarrow.fs.S3FileSystem(
            access_key=self.keys["AWS_ACCESS_KEY_ID"],
            secret_key=self.keys["AWS_SECRET_ACCESS_KEY"],
            region=REGION,
            endpoint_override=f"http://{self._near_address}",
            allow_bucket_creation=True,
        )
        with contextlib.suppress(OSError):
            store.create_dir(BUCKET)
            with store.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(bytes(10_000))
            return True
        return False

    def uri(self, name: str) -> str:
        return f"s3://{BUCKET}/{name}?region={REGION}&scheme=http&endpoint_override={self._address}"

    def near(self, store: str) -> str:
        """As this process reaches it, which is on none of the separate hosts."""
        return store.replace(self._address, self._near_address)

    def close(self) -> None:
        self.relay.close()
        with contextlib.suppress(psutil.NoSuchProcess):
            kill(psutil.Process(self._process.pid).children(recursive=True))
        self._process.kill()
        self._process.wait()


def _identity(keys: dict[str, str], actions: list[str]) -> dict[str, object]:
    access, secret = keys.values()
    return {"name": access, "credentials": [{"accessKey": access, "secretKey": secret}], "actions": actions}

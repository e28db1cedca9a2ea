"""SeaweedFS as an S3 server on loopback, behind a relay that can cut it off in the middle of a write."""

import contextlib
import json
import secrets
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import pyarrow.fs

from benchmarks.loopback.processes import wait_for
from cluster.node import free_port

BUCKET = "results"
REGION = "us-east-1"
SERVERS = ("master", "volume", "filer", "s3")


def is_installed() -> bool:
    return shutil.which("weed") is not None


class S3Server:
    def __init__(self, folder: Path) -> None:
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
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        self.relay = Relay(ports["-s3.port"])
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
            endpoint_override=f"http://127.0.0.1:{self.relay.port}",
            allow_bucket_creation=True,
        )
        with contextlib.suppress(OSError):
            store.create_dir(BUCKET)
            with store.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(bytes(10_000))
            return True
        return False

    def uri(self, name: str) -> str:
        return (
            f"s3://{BUCKET}/{name}?region={REGION}&scheme=http&endpoint_override=127.0.0.1:{self.relay.port}"
        )

    def close(self) -> None:
        self.relay.close()
        self._process.kill()
        self._process.wait()


def _identity(keys: dict[str, str], actions: list[str]) -> dict[str, object]:
    access, secret = keys.values()
    return {"name": access, "credentials": [{"accessKey": access, "secretKey": secret}], "actions": actions}


class Relay:
    def __init__(self, target: int) -> None:
        self._target, self._listener = target, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets: set[socket.socket] = set()
        self._outage: tuple[bytes, float] | None = None
        self._down_until = 0.0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_next_write(self, path_part: str, seconds: float) -> None:
        """The server gets half of that write's first bytes. Then all connections fail for so long."""
        self._outage = path_part.encode(), seconds

    @property
    def is_armed(self) -> bool:
        return self._outage is not None

    @property
    def is_down(self) -> bool:
        return time.monotonic() < self._down_until

    def disarm(self) -> None:
        self._outage = None

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self._target)) as server,
        ):
            if self.is_down:
                return
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {client, server}
            threading.Thread(target=self._pass_on, args=(server, client), daemon=True).start()
            self._pass_on(client, server)
            self._sockets -= {client, server}

    def _pass_on(self, source: socket.socket, sink: socket.socket) -> None:
        outage = None
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                body = data
                if (
                    data.startswith(b"PUT ")
                    and (armed := self._outage)
                    and armed[0] in data.partition(b"\r")[0]
                ):
                    outage, body = armed, data.partition(b"\r\n\r\n")[2]
                elif data.startswith((b"PUT ", b"GET ", b"HEAD ", b"POST ", b"DELETE ")):
                    outage = None
                if outage and body:
                    sink.sendall(data[: len(data) - len(body) // 2 - 1])
                    self._down_until, self._outage = time.monotonic() + outage[1], None
                    _shut(*self._sockets.copy())
                    break
                sink.sendall(data)
        _shut(source, sink)

    def close(self) -> None:
        _shut(self._listener, *self._sockets.copy())
        self._listener.close()


def _shut(*sockets: socket.socket) -> None:
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

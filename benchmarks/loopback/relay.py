"""Passes HTTP on to a server. It notes each request, and can delay them or cut one off in mid-write."""

import contextlib
import socket
import threading
import time
from typing import NamedTuple

from benchmarks.loopback.hosts import Host

METHODS = (b"PUT ", b"GET ", b"HEAD ", b"POST ", b"DELETE ")


class Request(NamedTuple):
    time: float
    client: str
    line: str


class Relay:
    def __init__(self, host: Host, target: tuple[str, int]) -> None:
        """`target` is the server's address as `host` sees it."""
        self.delay = 0.0
        """Seconds that are added to each request."""
        self.requests: list[Request] = []
        self._host, self._target = host, target
        self._listeners: list[socket.socket] = []
        self._sockets: set[socket.socket] = set()
        self._outage: tuple[bytes, float] | None = None
        self._down_until = 0.0

    def listen(self, host: Host) -> str:
        """Gives the address."""
        self._listeners.append(listener := host.socket())
        listener.bind((host.ip, 0))
        listener.listen(128)
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()
        return f"{host.ip}:{listener.getsockname()[1]}"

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

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=listener.accept(), daemon=True).start()

    def _serve(self, client: socket.socket, address: tuple[str, int]) -> None:
        with client, contextlib.suppress(OSError), self._host.socket() as server:
            if self.is_down:
                return
            server.connect(self._target)
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {client, server}
            threading.Thread(target=self._pass_on, args=(server, client, ""), daemon=True).start()
            self._pass_on(client, server, address[0])
            self._sockets -= {client, server}

    def _pass_on(self, source: socket.socket, sink: socket.socket, client: str) -> None:
        outage = None
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                body = data
                if client and data.startswith(METHODS):
                    line, armed = data.partition(b"\r")[0], self._outage
                    self.requests.append(Request(time.monotonic(), client, line.decode(errors="replace")))
                    time.sleep(self.delay)
                    outage = armed if armed and line.startswith(b"PUT ") and armed[0] in line else None
                    body = data.partition(b"\r\n\r\n")[2]
                if outage and body:
                    sink.sendall(data[: len(data) - len(body) // 2 - 1])
                    self._down_until, self._outage = time.monotonic() + outage[1], None
                    _shut(*self._sockets.copy())
                    break
                sink.sendall(data)
        _shut(source, sink)

    def close(self) -> None:
        _shut(*self._listeners, *self._sockets.copy())
        for listener in self._listeners:
            listener.close()


def _shut(*sockets: socket.socket) -> None:
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

"""Messages of plain Python values between a worker and the processes that it starts."""

import pickle
import socket
import struct
from collections.abc import Sequence
from typing import Any

HEADER = struct.Struct("Q")
MAX_DESCRIPTORS = 4
MAX_CHUNK = 1 << 20


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.descriptors: list[int] = []
        """Those that came with the last message."""

    def send(self, message: Any, descriptors: Sequence[int] = ()) -> None:
        body = pickle.dumps(message)
        data = HEADER.pack(len(body)) + body
        sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self.socket.sendall(data[sent:])

    def receive(self) -> Any:
        """Raises `EOFError` once the other end is closed."""
        try:
            header, self.descriptors, _, _ = socket.recv_fds(self.socket, HEADER.size, MAX_DESCRIPTORS)
            header += self._read(HEADER.size - len(header))
            return pickle.loads(self._read(HEADER.unpack(header)[0]))
        except ConnectionResetError:
            raise EOFError from None

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := self.socket.recv(min(size - len(data), MAX_CHUNK))):
                raise EOFError
            data += chunk
        return data

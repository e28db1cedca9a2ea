"""The worker's end of a seccomp filter: each call that a run waits in, and the ways to answer it."""

import fcntl
import os
import struct
from contextlib import suppress
from typing import NamedTuple

RECEIVE, SEND, IS_VALID, ADD_DESCRIPTOR, SET_FLAGS = (
    0xC0502100,
    0xC0182101,
    0x40082102,
    0x40182103,
    0x40082104,
)
CONTINUE, AND_SEND, SYNC_WAKE_UP = 1, 2, 1
REQUEST, RESPONSE, DESCRIPTOR = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")
EMPTY_REQUEST = bytes(REQUEST.size)
USUAL_PATH_BYTES, MAX_PATH_BYTES = 256, 4096
MAX_OPEN_THREADS = 128


class Thread(NamedTuple):
    memory: int
    is_git: bool
    """Trackers run git to log the commit. What it reads, the whole repository, is no input."""


class Listener:
    """Holds one call at a time, from `receive` to its answer."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.pid = self._id = 0
        self.arguments: tuple[int, ...] = ()
        self._threads: dict[int, Thread] = {}
        with suppress(OSError):  # Since Linux 6.6, the two sides can take turns on one core.
            fcntl.ioctl(descriptor, SET_FLAGS, SYNC_WAKE_UP)

    def receive(self) -> int:
        """Gives the call's number."""
        request = REQUEST.unpack(fcntl.ioctl(self.descriptor, RECEIVE, EMPTY_REQUEST))
        self._id, self.pid, self.arguments = request[0], request[1], request[6:]
        return request[3]

    def thread(self) -> Thread:
        if (thread := self._threads.get(self.pid)) is None:
            if len(self._threads) >= MAX_OPEN_THREADS:
                self.forget(next(iter(self._threads)))
            with open(f"/proc/{self.pid}/comm", "rb") as name:
                is_git = name.read() == b"git\n"
            thread = self._threads[self.pid] = Thread(os.open(f"/proc/{self.pid}/mem", os.O_RDWR), is_git)
        return thread

    def forget(self, pid: int) -> None:
        if thread := self._threads.pop(pid, None):
            os.close(thread.memory)

    def text(self, address: int) -> str:
        data = os.pread(self.thread().memory, USUAL_PATH_BYTES, address)
        if (end := data.find(0)) < 0:
            self.forget(self.pid)  # The path is long, or the id is a new process's by now.
            data = os.pread(self.thread().memory, MAX_PATH_BYTES, address)
            end = data.find(0)
        return data[:end].decode(errors="surrogateescape")

    def write(self, address: int, data: bytes) -> None:
        # A call that a signal has cut short no longer owns that memory.
        fcntl.ioctl(self.descriptor, IS_VALID, struct.pack("Q", self._id))
        os.pwrite(self.thread().memory, data, address)

    def proceed(self) -> None:
        """The kernel carries out the call."""
        fcntl.ioctl(self.descriptor, SEND, RESPONSE.pack(self._id, 0, 0, CONTINUE))

    def answer(self, error: int = 0, value: int = 0) -> None:
        fcntl.ioctl(self.descriptor, SEND, RESPONSE.pack(self._id, value, -error, 0))

    def lend(self, path: str, flags: int) -> None:
        """The call gives a descriptor of this file."""
        descriptor = os.open(path, flags & ~os.O_CREAT)
        try:
            message = DESCRIPTOR.pack(self._id, AND_SEND, descriptor, 0, flags & os.O_CLOEXEC)
            fcntl.ioctl(self.descriptor, ADD_DESCRIPTOR, message)
        finally:
            os.close(descriptor)

    def close(self) -> None:
        for pid in list(self._threads):
            self.forget(pid)
        os.close(self.descriptor)

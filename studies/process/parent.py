"""The warm parent: holds installed libraries and no user code, and forks a process for each run."""

import ctypes
import fcntl
import gc
import os
import shutil
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from studies.process import child
from studies.process.channel import Channel
from studies.process.preloading import Preloaded, module_file

PR_SET_CHILD_SUBREAPER = 36


def serve(descriptor: int, scratch: str) -> None:
    """Until the worker says so. If it is gone instead, its `scratch` folder goes too."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # Ray blocks SIGINT in all that it starts.
    if sys.platform == "linux":
        # What a run leaves running becomes this process's child, and so can be found.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    worker, preloaded = Channel(socket.socket(fileno=descriptor)), Preloaded()
    gc.freeze()
    with suppress(EOFError, ConnectionError):
        while True:
            request, argument = worker.receive()
            if request == "close":
                os._exit(0)
            if request == "preload":
                unfit = preloaded.load(argument)
                gc.freeze()  # Otherwise a run's collector would copy every page.
                worker.send((unfit, [module_file(name) for name in list(sys.modules) if "." not in name]))
                continue
            descriptors = worker.descriptors
            if not (pid := os.fork()):
                worker.socket.close()
                child.main(descriptors, preloaded)
            for passed in descriptors:
                os.close(passed)
            worker.send(pid)
            status = _await_end(pid, worker.socket)
            with suppress(ConnectionError):
                worker.send(status)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _await_end(pid: int, worker: socket.socket) -> int:
    """The exit status, or minus the signal. A run ends with its worker, and all it started with the run."""

    def end_if_orphaned(*_: object) -> None:
        with suppress(BlockingIOError, ProcessLookupError):
            with suppress(ConnectionResetError):
                worker.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            os.kill(pid, signal.SIGKILL)

    flags = fcntl.fcntl(worker, fcntl.F_GETFL)
    signal.signal(signal.SIGIO, end_if_orphaned)
    fcntl.fcntl(worker, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(worker, fcntl.F_SETFL, flags | os.O_ASYNC)
    end_if_orphaned()
    _, status = os.waitpid(pid, 0)
    fcntl.fcntl(worker, fcntl.F_SETFL, flags)
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    with suppress(FileNotFoundError):
        while orphans := Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            for orphan in map(int, orphans):
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)
    return os.waitstatus_to_exitcode(status)

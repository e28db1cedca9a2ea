"""A run's process, from the fork to its exit."""

import atexit
import ctypes
import faulthandler
import gc
import io
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from studies.process import commands, functions, seccomp
from studies.process.channel import Channel
from studies.process.hooks.sitecustomize import AUDIT
from studies.process.launch import SHOW_STACKS, Launch
from studies.process.preloading import ImportLog, Preloaded, module_file
from studies.process.run import WorkerLink

_libc = ctypes.CDLL(None)


def main(descriptors: list[int], preloaded: Preloaded) -> NoReturn:
    """`descriptors` are the channel to the worker, the pipe for both streams, and perhaps a terminal."""
    status, pid, inherited = 1, os.getpid(), set(sys.modules)
    try:
        channel, launch = _set_up(descriptors)
        worker, log = WorkerLink(channel), ImportLog()

        def start_cold() -> None:
            if os.getpid() == pid:
                worker.tell("start_cold")
                os._exit(1)

        def enter(roots: list[str]) -> None:
            if _put_first(roots) and preloaded.modules:
                start_cold()
            preloaded.guard(start_cold)

        if launch.command:
            status = commands.run(launch.command, enter)
        else:
            enter(launch.roots)
            functions.run(launch, worker)
            status = 0
        if os.getpid() == pid:
            generator = getattr(sys.modules.get("torch"), "default_generator", None)
            worker.tell("imported", log.imports(), generator and generator.initial_seed())
        _finalize(inherited)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _set_up(descriptors: list[int]) -> tuple[Channel, Launch]:
    os.setsid()
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    end, streams, *terminal = descriptors
    for descriptor, number in [(streams, 1), (streams, 2), *((keys, 0) for keys in terminal)]:
        os.dup2(descriptor, number)
    for descriptor in (streams, *terminal):
        os.close(descriptor)
    faulthandler.register(SHOW_STACKS)
    os.set_inheritable(end, False)
    channel = Channel(socket.socket(fileno=end))
    listeners = seccomp.install(channel.receive())
    channel.send(None, listeners)
    for listener in listeners:
        os.close(listener)
    launch: Launch = channel.receive()
    relative = [entry for entry in os.environ["PYTHONPATH"].split(os.pathsep) if not entry.startswith("/")]
    at_parent = {os.path.normpath(Path.cwd() / entry): entry for entry in relative}
    os.chdir(launch.folder)
    sys.path[:] = [
        os.path.normpath(Path.cwd() / at_parent[entry]) if entry in at_parent else entry for entry in sys.path
    ]
    os.environ.update(launch.variables)
    if AUDIT in launch.variables:
        sys.modules["sitecustomize"].audit_files(launch.variables[AUDIT])
    return channel, launch


def _put_first(roots: list[str]) -> bool:
    """Put folders on the import path. True if they hold a module of a name that is loaded already."""
    sys.path[:0] = roots
    hooks: Any = sys.modules["sitecustomize"]
    loaded = {name for name in sys.modules if "." not in name} - functions.AT_START_UP
    hidden = set()
    for root in roots:
        hooks.note("module", root, *sorted(loaded))
        for file in os.listdir(root + hooks.BY_IMPORT):  # noqa: PTH208
            name = file.removesuffix(".py")
            if name in loaded and (name != file or Path(root, name, "__init__.py").exists()):
                hidden.add(name)
    hidden = {name for name in hidden if not _is_from(name, roots)}
    for name in [name for name in sys.modules if name.partition(".")[0] in hidden] if hidden else ():
        del sys.modules[name]
    return bool(hidden)


def _is_from(name: str, roots: list[str]) -> bool:
    return str(getattr(sys.modules[name], "__file__", "")).startswith(tuple(f"{root}/" for root in roots))


def _finalize(inherited: set[str]) -> None:
    """What Python does at its exit, less taking the libraries apart, which costs a third of a second."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    hooks = sys.modules["sitecustomize"]
    for name in ["__main__", *(sys.modules.keys() - inherited)]:
        if name == "__main__" or not hooks.is_library(module_file(name) or hooks.STANDARD_LIBRARY):
            del sys.modules[name]
    gc.collect()
    for stream in (found for found in gc.get_objects() if issubclass(type(found), io.IOBase)):
        with suppress(Exception):
            stream.flush()
    _libc.fflush(None)

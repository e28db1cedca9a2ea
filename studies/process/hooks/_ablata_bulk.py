"""Python's `open`, made cheap for a folder from which a run reads many files.

Each call that the kernel hands to the worker costs several times what the call itself does. So after a few
files, a process asks the worker for their folder. It then opens the user's files there directly, with flags
that the filter lets by, and logs their names.
"""

from __future__ import annotations

import builtins
import io
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BULK = "ABLATA_BULK"
"""Names the folder of the logs. Its file `epoch` changes when the worker takes its folders back."""
ASK = "/.ablata-bulk"
"""Reading this link in a folder gives a number for the log, and where the user's folder is."""
UNSEEN = os.O_RDONLY | os.O_CLOEXEC | os.O_NOFOLLOW | os.O_NOCTTY | os.O_ASYNC
FILES_BEFORE_ASKING = 4
LOG_BYTES = 1 << 18
READING = ("r", "rb", "rt")

_plain_open = io.open
_variables = os.environ._data  # type: ignore[attr-defined]
_opened: dict[str, int] = {}
_granted: dict[str, tuple[str, str, set[str]]] = {}
"""By the folder as the code names it: its number, the user's folder, and the names logged so far."""
_epoch: Any = b""
_known_epoch = b""
_logs: list[Any] = []
"""This process's own. They are mapped files, which lose nothing in a crash and cost no system call."""


def _opener(file: Any, flags: int) -> int:
    path = file if type(file) is str else os.fsdecode(file)
    name = path[path.rfind("/") + 1 :]
    folder = path[: len(path) - len(name)]
    if _epoch[:] != _known_epoch:
        _forget()
    if grant := _granted.get(folder) or _ask(folder):
        number, original, logged = grant
        try:
            descriptor = os.open(original + name, UNSEEN)
        except OSError:
            pass  # A link, or a name that isn't there, is for the worker to see.
        else:
            if name not in logged:
                entry = f"{number}/{name}/{os.fstat(descriptor).st_ctime_ns}\0".encode(
                    errors="surrogateescape"
                )
                try:
                    _logs[-1].write(entry)
                except (IndexError, ValueError):
                    _new_log().write(entry)
                logged.add(name)
            return descriptor
    return os.open(file, flags)


def _new_log() -> Any:
    import mmap

    with _plain_open(_variables[BULK.encode()] + b"/" + os.urandom(8).hex().encode(), "x+b") as file:
        file.write(bytes(LOG_BYTES))
        file.flush()
        _logs[:] = [mmap.mmap(file.fileno(), 0)]
    return _logs[0]


def _forget() -> None:
    global _known_epoch
    _known_epoch = _epoch[:]
    _granted.clear()
    _opened.clear()


def _ask(folder: str) -> tuple[str, str, set[str]] | None:
    global _epoch, _known_epoch
    count = _opened[folder] = _opened.get(folder, 0) + 1
    if count != FILES_BEFORE_ASKING or not (logs := _variables.get(BULK.encode())):
        return None
    try:
        if not _epoch:
            import mmap

            with _plain_open(logs + b"/epoch", "rb") as epoch:
                _epoch = mmap.mmap(epoch.fileno(), 0, prot=mmap.PROT_READ)
            _known_epoch = _epoch[:]
        number, _, original = os.readlink(f"{folder or '.'}{ASK}").partition(" ")
    except OSError:
        return None
    _granted[folder] = number, f"{original}/", set()
    return _granted[folder]


class _Open:
    """Not a function, which would turn into a method where a class keeps `open` as an attribute."""

    def __init__(self) -> None:
        vars(self).update(__wrapped__=_plain_open, __name__="open", __qualname__="open", __module__="io")

    def __call__(self, file: Any, mode: str = "r", *more: Any, **named: Any) -> Any:
        if mode in READING and len(more) < 6 and "opener" not in named:
            named["opener"] = _opener
        return _plain_open(file, mode, *more, **named)

    def __reduce__(self) -> str:
        return "open"


def install() -> None:
    os.register_at_fork(after_in_child=_logs.clear)
    builtins.open = io.open = _Open()

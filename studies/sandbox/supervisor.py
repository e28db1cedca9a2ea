"""Sees each path that a run's processes use before the kernel does, in whatever language they are written.

It tells the observer, and has the overlay put in place what the call needs. This keeps honest code apart, and
is no defence against code that means to get out.
"""

import ctypes
import errno
import os
from collections.abc import Callable
from contextlib import suppress

from studies.process.hooks._ablata_bulk import ASK
from studies.process.hooks.sitecustomize import BY_IMPORT
from studies.sandbox import syscalls
from studies.sandbox.listener import Listener
from studies.sandbox.overlay import Found, Overlay, is_folder
from studies.sandbox.syscalls import AT_FDCWD, AT_SYMLINK_NOFOLLOW, MACHINE, SYSCALLS, Syscall

WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
OPENDIR = os.O_NONBLOCK | os.O_DIRECTORY | os.O_CLOEXEC
"""How the C library opens a folder only to list it."""
O_PATH = 0o10000000
RENAME_NOREPLACE, RENAME_EXCHANGE, AT_REMOVEDIR = 1, 2, 0x200
CHANGING = ("make", "remove", "rename", "link", "alter")

_libc = ctypes.CDLL(None, use_errno=True)


class Supervisor:
    def __init__(self, descriptor: int, overlay: Overlay) -> None:
        self.listener, self._overlay, self._observer = Listener(descriptor), overlay, overlay.observer
        self._calls = {
            number: (call, getattr(self, call.action)) for number, call in syscalls.by_number().items()
        }
        self._start: str | None = None
        """The working folder of all processes, for as long as none has left it."""
        self._moves = 0
        self._lent_folders: set[str] = set()
        self._call, self._flags, self._path, self._counts = SYSCALLS["open"], 0, "", True

    def serve(self) -> None:
        """Answer one call."""
        listener = self.listener
        try:
            call, action = self._calls[listener.receive()]
        except OSError:
            return  # Its process has just been killed.
        try:
            is_answered = self._act(call, action)
        except OSError as error:
            with suppress(FileNotFoundError):
                listener.answer(error.errno or errno.EIO)
            return
        finally:
            if call.action == "execute":
                listener.forget(listener.pid)
        try:
            if not is_answered:
                listener.proceed()
        except FileNotFoundError:
            return

    def _act(self, call: Syscall, action: Callable[..., bool | None]) -> bool | None:
        listener = self.listener
        self._call = call
        self._flags = flags = 0 if call.flags is None else listener.arguments[call.flags] & 0x7FFFFFFF
        follows = call.follows and not flags & (
            os.O_NOFOLLOW if call.action == "open" else AT_SYMLINK_NOFOLLOW
        )
        try:
            paths = [self._full_path(start, text) for start, text in call.paths]
            self._counts = not listener.thread().is_git
        except (OSError, OverflowError):
            return False  # No path, or a process that may not be looked into. The kernel has its own answer.
        if None in paths:
            raise PermissionError(errno.EACCES, "refused")
        return action(*[self._overlay.find(path, follows) for path in paths if path])

    def _full_path(self, start: int | None, text: int) -> str | None:
        listener = self.listener
        self._path = path = listener.text(listener.arguments[text])
        if path.startswith("/"):
            return path
        if not path:
            raise FileNotFoundError
        descriptor = AT_FDCWD if start is None else ctypes.c_int(listener.arguments[start]).value
        if descriptor == AT_FDCWD:
            return f"{self._start or os.readlink(f'/proc/{listener.pid}/cwd')}/{path}"
        folder = os.readlink(f"/proc/{listener.pid}/fd/{descriptor}")
        is_change = self._call.action in CHANGING or (self._call.action == "open" and self._flags & WRITING)
        if is_change and folder in self._lent_folders:
            self._overlay.refused.append(f"{folder}/{path}")
            return None
        return f"{folder}/{path}"

    def open(self, found: Found) -> bool:
        (place, info), overlay, observer = found, self._overlay, self._observer
        flags = self._flags if self._call.flags is not None else os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        by_import = BY_IMPORT in self._path
        if flags & O_PATH or (flags & os.O_EXCL and info is not None):
            return self.probe(found)
        if info is not None and not flags & WRITING:
            if self._counts:
                observer.read(place, info, by_import)
            self.listener.lend(observer.on_disk(place), flags)
            return True
        if info is not None and not os.access(observer.on_disk(place), os.W_OK):
            raise PermissionError(errno.EACCES, "the user's file may only be read")
        is_inside = observer.is_inside(place)
        if not is_inside and not observer.counts(place):
            observer.read(place)
            return False
        if not flags & (WRITING | os.O_CREAT) and os.path.isdir(place):
            return self._open_folder(place, flags, by_import)
        writes = flags & (WRITING | os.O_CREAT) and not flags & os.O_DIRECTORY
        if writes and is_inside:
            overlay.take(place, info, with_content=not flags & os.O_TRUNC)
        if self._counts and not flags & (os.O_WRONLY | os.O_TRUNC):
            if not is_inside or place in overlay.inherited:
                if is_inside or not writes or not observer.has_changed(place):
                    observer.read(place, overlay.inherited.get(place), by_import)
            elif not os.path.exists(place):
                self._note("exists", place)
        if writes:
            observer.change(place)
        return False

    def _open_folder(self, place: str, flags: int, by_import: bool) -> bool:
        # Others open a folder to sync it, or to start paths from it.
        if flags & os.O_DIRECTORY and not by_import:
            self._note("list", place)
        if not self._observer.is_inside(place):
            return False
        original = self._observer.on_disk(place)
        if flags == OPENDIR and self._overlay.can_lend_folder(place) and os.path.isdir(original):
            self._lent_folders.add(original)
            self.listener.lend(original, flags)
            return True
        self._overlay.fill(place)
        return False

    def _note(self, kind: str, place: str) -> None:
        is_own = kind == "exists" and self._observer.has_changed(place)
        if self._counts and not is_own and self._overlay.is_users(place):
            self._observer.look_up(kind, place)

    def stat(self, found: Found) -> bool:
        (place, info), call = found, self._call
        self._note("exists", place)
        if info is None or call.output is None:
            return False
        path = os.fsencode(self._observer.on_disk(place))
        if call is SYSCALLS["statx"]:
            buffer = ctypes.create_string_buffer(syscalls.STATX_BYTES)
            mask = ctypes.c_uint(self.listener.arguments[3])
            failed = _libc.syscall(getattr(call, MACHINE), AT_FDCWD, path, self._flags, mask, buffer)
        else:
            buffer = ctypes.create_string_buffer(syscalls.STAT_BYTES[MACHINE])
            failed = _libc.syscall(getattr(SYSCALLS["newfstatat"], MACHINE), AT_FDCWD, path, buffer, 0)
        if not failed:
            self.listener.write(self.listener.arguments[call.output], buffer.raw)
        self.listener.answer(ctypes.get_errno() if failed else 0)
        return True

    def probe(self, found: Found) -> bool:
        place, info = found
        self._note("exists", place)
        if info is not None:
            self._overlay.stub(place, info)
        return False

    def read_link(self, found: Found) -> bool:
        if not self._path.endswith(ASK):
            return self.probe(found)
        folder, overlay, output = found[0].removesuffix(ASK), self._overlay, self._call.output or 0
        grant = overlay.bulk.grant(folder) if overlay.can_lend_folder(folder) else None
        if grant is None or len(answer := os.fsencode(grant)) > self.listener.arguments[output + 1]:
            return False
        self.listener.write(self.listener.arguments[output], answer)
        self.listener.answer(value=len(answer))
        return True

    def execute(self, found: Found) -> None:
        place, info = found
        if info is not None:
            self._overlay.take(place, info)
        if not self._observer.is_inside(place) or place in self._overlay.inherited:
            self._observer.read(place, self._overlay.inherited.get(place))

    def enter(self, found: Found) -> None:
        self._overlay.bulk.revoke()
        self._moves += 1
        self._start = found[0] if self._moves == 1 else None
        self.probe(found)

    def enter_descriptor(self) -> None:
        self._overlay.bulk.revoke()
        self._moves, self._start = self._moves + 1, None
        folder = os.readlink(f"/proc/{self.listener.pid}/fd/{self.listener.arguments[0]}")
        if folder in self._lent_folders:
            self._overlay.refused.append(folder)
            raise PermissionError(errno.EACCES, "refused")

    def make(self, found: Found) -> None:
        place, info = found
        self._observer.change(place)
        if info is not None:
            self._overlay.stub(place, info)
        elif self._observer.is_inside(place) and not os.path.lexists(place):
            self._overlay.take(place, None)
            self._overlay.forget_paths()

    def alter(self, found: Found) -> None:
        self._observer.change(found[0])
        if self._observer.is_inside(found[0]):
            self._overlay.take(*found)

    def remove(self, found: Found) -> None:
        self._observer.change(found[0])
        if self._observer.is_inside(found[0]):
            self._vacate(
                found, for_folder=self._call is SYSCALLS["rmdir"] or bool(self._flags & AT_REMOVEDIR)
            )

    def _vacate(self, found: Found, for_folder: bool) -> None:
        """The kernel refuses to take a file for a folder, or the reverse, and then all must stay as it is."""
        if is_folder(found[0]) == for_folder:
            self._overlay.vacate(*found)
        elif found[1] is not None:
            self._overlay.stub(found[0], found[1])

    def link(self, source: Found, target: Found) -> None:
        if self._observer.is_inside(source[0]):
            self._overlay.take_tree(*source)
        else:
            self._observer.read(source[0])
        self.make(target)

    def rename(self, source: Found, target: Found) -> None:
        overlay, observer = self._overlay, self._observer
        self.link(source, target)
        observer.change(source[0])
        if not os.path.lexists(source[0]) or source[0] == target[0]:
            return
        if observer.is_inside(target[0]) and self._flags & RENAME_EXCHANGE:
            overlay.take_tree(*target)
        elif observer.is_inside(target[0]) and not self._flags & RENAME_NOREPLACE:
            self._vacate(target, for_folder=is_folder(source[0]))
        if observer.is_inside(source[0]) and (os.path.isdir(source[0]) or os.path.islink(source[0])):
            overlay.cut_off(source[0])
        overlay.forget_paths()

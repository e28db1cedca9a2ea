"""Tells a worker what only Python knows: which variables the code asks for, and what is just an import.

This folder is on a run's PYTHONPATH, so every Python that the run starts loads the file. That may be an old
Python of another environment, with no Ablata in it.
"""

from __future__ import annotations

import _thread
import marshal
import os
import posix
import sys
from importlib import machinery, util

TYPE_CHECKING = False  # Importing `typing` would slow the start of every Python.
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

NOTES, CODE_CACHE, AUDIT = "ABLATA_NOTES", "ABLATA_CODE_CACHE", "ABLATA_AUDIT"
BY_IMPORT = "/././."
"""Put into a path, where it changes nothing, to show the worker that the import system is asking."""
STANDARD_LIBRARY = os.__file__.rpartition("/")[0] + "/"
IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "pkg_resources")
ASK_FOR_THE_USER = ("omegaconf", "click", "typer", "environs", "decouple", "jsonargparse", "configargparse")
"""Libraries that read the variables which a user's code or config names."""

_variables = os.environ._data  # type: ignore[attr-defined]
_noted: set[tuple[str, ...]] = set()
_copying: list[tuple[CodeType, int] | None] = [None]


def is_library(path: str) -> bool:
    return "/site-packages" in path or "/dist-packages" in path or f"{path}/".startswith(STANDARD_LIBRARY)


def note(*words: str) -> None:
    notes = _variables.get(NOTES.encode())
    if notes and words not in _noted:
        _noted.add(words)
        try:
            descriptor = os.open(notes, os.O_WRONLY | os.O_APPEND)
        except FileNotFoundError:
            return  # This process has outlived its run.
        os.write(descriptor, "\0".join(words).encode(errors="surrogateescape") + b"\1")
        os.close(descriptor)


def _asker(frame: FrameType | None) -> FrameType | None:
    """The user's frame behind a look at the environment, or None where a library has its own reasons."""
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if module not in ("os", "collections.abc") and frame.f_code.co_name != "expandvars":
            file = frame.f_code.co_filename
            ours = module.startswith(("studies.", "sitecustomize", "_ablata")) or file.startswith("<frozen")
            return frame if module.startswith(ASK_FOR_THE_USER) or not (ours or is_library(file)) else None
        frame = frame.f_back
    return None


def _watch_variables() -> None:
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__

    def noting_get(self: Any, key: Any) -> Any:
        frame = _asker(sys._getframe(1))
        if frame and _copying[0] != (frame.f_code, frame.f_lasti) and isinstance(key, (str, bytes)):
            in_bulk = sys._getframe(1).f_code.co_name in ("__iter__", "copy", "__or__", "__ror__", "__repr__")
            if not in_bulk:
                note("env", os.fsdecode(key))
        return get(self, key)

    def noting_iterate(self: Any) -> Any:
        # Counting every variable of a copy would make each new shell a change. Its user names some.
        frame = _asker(sys._getframe(1))
        if frame:
            _copying[0] = frame.f_code, frame.f_lasti
            for user in filter(None, (frame, frame.f_back if frame.f_code.co_name[0] == "<" else None)):
                for name in user.f_code.co_consts:
                    if isinstance(name, str) and name.isidentifier() and name.isupper():
                        note("env", name + "*" if name.endswith("_") else name)
        return iterate(self)

    environ.__getitem__, environ.__iter__ = noting_get, noting_iterate


def _watch_imports() -> None:
    listdir, find_spec = os.listdir, machinery.FileFinder.find_spec
    get_code = machinery.SourceFileLoader.get_code

    def marking_listdir(path: Any = None) -> Any:
        by_import = (sys._getframe(1).f_globals.get("__name__") or "").startswith(IMPORT_SYSTEM)
        return listdir(path + BY_IMPORT if by_import and isinstance(path, str) and path else path)

    def noting_find_spec(self: Any, name: str, target: Any = None) -> Any:
        # A file of this name may appear here later, and would then be imported.
        if not is_library(self.path):
            note("module", self.path, name.rpartition(".")[2])
        return find_spec(self, name, target)

    def code_from_source(self: Any, name: str) -> Any:
        # Python checks a cached module against the time in whole seconds, so it can miss an edit.
        path = self.get_filename(name)
        if is_library(path) or type(self) is not machinery.SourceFileLoader:
            return get_code(self, name)
        folder, _, file = path.rpartition("/")
        return _compiled(self.get_data(f"{folder or '.'}{BY_IMPORT}/{file}"), path)

    os.listdir = posix.listdir = marking_listdir
    os.supports_fd.add(marking_listdir)
    machinery.FileFinder.find_spec = noting_find_spec  # type: ignore[method-assign,assignment]
    machinery.SourceFileLoader.get_code = code_from_source  # type: ignore[method-assign,assignment]


def _compiled(source: bytes, path: str) -> CodeType:
    """A worker's runs share compiled modules, by content."""
    folder = _variables.get(CODE_CACHE.encode())
    if not folder or sys.flags.optimize:
        return compile(source, path, "exec", dont_inherit=True)
    cached = f"{os.fsdecode(folder)}/{util.source_hash(source).hex()}"
    try:
        with open(cached, "rb") as file:
            code = marshal.loads(file.read())
        sys.modules["_imp"]._fix_co_filename(code, path)
        return code
    except (OSError, EOFError, ValueError):
        code = compile(source, path, "exec", dont_inherit=True)
    try:
        with open(cached, "xb") as sink:
            sink.write(marshal.dumps(code))
    except OSError:
        pass  # Another process is writing it, or the disk is full.
    return code


def audit_files(folders: str) -> None:
    """Where the kernel can't report file access. `folders` are the run's own, and then the shared ones."""
    stat, writable = os.stat, tuple(folders.split("\n"))
    busy: set[int] = set()
    changes = ("os.remove", "os.rename", "os.rmdir", "os.mkdir", "os.truncate", "os.symlink", "os.link")

    def report(kind: str, path: Any) -> None:
        if _thread.get_ident() in busy or not isinstance(path, (str, bytes, os.PathLike)):
            return
        path = os.fsdecode(path)
        if is_library(path) or (kind == "list" and BY_IMPORT in path) or path == os.environ.get(NOTES):
            return
        busy.add(_thread.get_ident())
        try:
            path = os.path.abspath(path)
            real_path = os.path.realpath(path) if kind == "write" else path
            if kind == "write" and path.startswith(writable[0]) and not real_path.startswith(writable):
                note("refused", path)
                raise PermissionError(13, "this run can't have its own copy of the file", path)
            note(kind, path)
        finally:
            busy.discard(_thread.get_ident())

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            report("write" if arguments[2] & (os.O_WRONLY | os.O_RDWR) else "read", arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            report("list", arguments[0] or ".")
        elif event in changes:
            for path in arguments[1:2] if event in ("os.symlink", "os.link") else arguments[:2]:
                if not (event == "os.mkdir" and isinstance(path, str) and os.path.isdir(path)):
                    report("write", path)

    def noting_stat(path: Any, **options: Any) -> os.stat_result:
        if options.get("dir_fd") is None:
            report("probe", path)
        return stat(path, **options)

    sys.addaudithook(audit)
    os.stat = noting_stat
    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        supported.add(noting_stat)


def _load_the_one_that_this_hides() -> None:
    here = __file__.rpartition("/")[0]
    spec = machinery.PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _watch_variables()
    _watch_imports()
    __import__("_ablata_bulk").install()
    __import__("_ablata_libraries").install()
    if AUDIT in os.environ:
        audit_files(os.environ[AUDIT])
    _load_the_one_that_this_hides()

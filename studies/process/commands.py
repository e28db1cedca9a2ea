"""Runs a command, without a shell. `python script.py` and `python -m module` stay in this warm process."""

import builtins
import os
import runpy
import shutil
import signal
import sys
import traceback
import types
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path

NOT_FOUND = 127


def run(arguments: list[str], enter: Callable[[list[str]], None]) -> int:
    """Gives the exit status. `enter` is called with the front of the import path."""
    program, *rest = arguments
    is_module = rest[:1] == ["-m"] and len(rest) > 1
    is_script = bool(rest) and rest[0].endswith(".py") and Path(rest[0]).is_file()
    if not (is_module or is_script) or not _is_this_python(program):
        return _replace_process(arguments)
    # Forks would all go on from one random state, where a new Python draws its own.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.orig_argv = arguments
    try:
        if is_module:
            sys.argv = ["-m", *rest[2:]]
            enter([str(Path.cwd())])
            runpy._run_module_as_main(rest[1])  # type: ignore[attr-defined]
        else:
            sys.argv, script = rest, str(Path.cwd() / rest[0])
            enter([str(Path(script).resolve().parent)])
            loader = SourceFileLoader("__main__", script)
            vars(main).update(__file__=script, __cached__=None, __loader__=loader)
            loader.exec_module(main)
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return (end.code or 0) % 256
        print(end.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.excepthook(type(error), error.with_traceback(own_frames(error)), error.__traceback__)
        traceback.clear_frames(error.__traceback__)
        return 1
    return 0


def own_frames(error: BaseException) -> types.TracebackType | None:
    """A traceback from where the workload's own code begins, and without our hooks."""
    frames, ours = error.__traceback__, (str(Path(__file__).parent), "<frozen ")
    while frames and (
        frames.tb_frame.f_code.co_filename.startswith(ours)
        or frames.tb_frame.f_globals.get("__name__") == "importlib"
    ):
        frames = frames.tb_next
    kept = frames
    while kept and kept.tb_next:
        if kept.tb_next.tb_frame.f_code.co_filename.startswith(ours[0]):
            kept.tb_next = kept.tb_next.tb_next
        else:
            kept = kept.tb_next
    return frames


def _is_this_python(program: str) -> bool:
    # By its folder too, since each virtual environment links to the same binary.
    found, own = Path(shutil.which(program) or "/"), Path(sys.executable)
    return found.parent == own.parent and found.samefile(own)


def _replace_process(arguments: list[str]) -> int:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(arguments[0], arguments)
    except OSError as error:
        print(f"can't run {arguments[0]}: {error.strerror}", file=sys.stderr)
    return NOT_FOUND

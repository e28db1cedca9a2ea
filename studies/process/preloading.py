"""Libraries that a warm parent imports ahead of its runs, and the check that this changes nothing.

A library may read the environment as it is imported. So each is preloaded under the variables that an earlier
run had set by then, and a run that turns out to have set others starts again, cold.
"""

import builtins
import importlib
import os
import random
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from studies.process.hooks.sitecustomize import is_library

SAFE = frozenset(
    {"numpy", "scipy", "pandas", "pyarrow", "sklearn", "sympy", "pydantic", "hydra", "omegaconf", "optuna"}
    | {"torch", "torchvision", "torchmetrics", "lightning", "pytorch_lightning", "transformers", "ray"}
)
"""These survive a fork, and importing them doesn't change what other libraries compute."""
EARLY_SECONDS = 60
"""A later import isn't worth preloading, and a run that had to start again there would lose much."""

Import = tuple[str, dict[str, str | None]]
"""A module, and the variables that the run had set or removed when it imported it."""


def changed_variables(before: dict[bytes, bytes]) -> dict[str, str | None]:
    now = variables()
    names = {name for name, _ in now.items() ^ before.items()} if now != before else ()
    # Scripts export their seed before imports that never read it.
    return {os.fsdecode(n): os.fsdecode(now[n]) if n in now else None for n in names if b"SEED" not in n}


def variables() -> dict[bytes, bytes]:
    """The environment itself: a look through `os.environ` would count as a read."""
    return os.environ._data  # type: ignore[attr-defined]


def _set_variables(changes: dict[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


class Preloaded:
    def __init__(self) -> None:
        self.packages: dict[str, dict[str, str | None]] = {}
        """In the order of their import, each with the variables that a run must have set by then."""

    def load(self, imports: Sequence[Import]) -> str | None:
        """Gives the module, if any, after whose import this process is no fit parent."""
        for name, changes in imports:
            if name in sys.modules:
                continue
            changes = {key: value for key, value in changes.items() if os.environ.get(key) != value}
            if self.packages.setdefault(name.partition(".")[0], changes) != changes:
                continue
            before, loaded = {key: os.environ.get(key) for key in changes}, set(sys.modules)
            _set_variables(changes)
            states = _random_states()
            try:
                importlib.import_module(name)
            except Exception:
                return name
            _set_variables(before)
            drew = any(_random_states()[library] != state for library, state in states.items())
            if drew or _has_touched_cuda() or not all(map(_is_installed, sys.modules.keys() - loaded)):
                return name
        return None

    def guard(self, start_cold: Callable[[], None]) -> None:
        """In a run: check each package when the run first asks for it."""
        pending, at_fork = dict(self.packages), dict(variables())
        plain_import, import_module = builtins.__import__, importlib.import_module

        def check(name: str) -> None:
            package = name.partition(".")[0]
            if package not in pending:
                return
            found = PathFinder.find_spec(package)
            is_hidden = found and found.origin and found.origin != sys.modules[package].__file__
            if is_hidden or changed_variables(at_fork) != pending[package]:
                start_cold()
            for earlier in list(pending)[: list(pending).index(package) + 1]:
                del pending[earlier]
            if not pending and builtins.__import__ is checking_import:
                builtins.__import__ = plain_import

        def checking_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            if not level:
                check(name)
            return plain_import(name, globals, locals, fromlist, level)

        def checking_import_module(name: str, package: str | None = None) -> Any:
            check(name)
            return import_module(name, package)

        if pending:
            builtins.__import__, importlib.import_module = checking_import, checking_import_module


class ImportLog:
    """A finder that finds nothing, and lists what a parent could have imported for this run."""

    def __init__(self) -> None:
        self._imports: list[Import] = []
        self._at_start = dict(variables())
        self._until = time.monotonic() + EARLY_SECONDS
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name.partition(".")[0] in SAFE and time.monotonic() < self._until:
            self._imports.append((name, changed_variables(self._at_start)))

    def imports(self) -> list[Import]:
        return [entry for entry in self._imports if entry[0] in sys.modules and _is_installed(entry[0])]


def module_file(name: str) -> str | None:
    # Not by `getattr`, which makes a lazy module load.
    with suppress(AttributeError, KeyError):
        file = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
        return file if isinstance(file, str) and file.startswith("/") else None
    return None


def _is_installed(name: str) -> bool:
    """What a parent imports, no run is seen to read. So it must be known by its version."""
    file = module_file(name)
    return file is None or is_library(file) or name.startswith("_remote_module")  # PyTorch generates that.


def _random_states() -> dict[str, Any]:
    states: dict[str, Any] = {"python": random.getstate()}
    if numpy_random := sys.modules.get("numpy.random"):
        _, keys, place, *_ = numpy_random.get_state()
        states["numpy"] = keys.tobytes(), place
    if torch := sys.modules.get("torch"):
        states["torch"] = bytes(torch.get_rng_state().tolist())
    return states


def _has_touched_cuda() -> bool:
    """A fork of such a process can't use the GPU. CUDA opens this device as it starts."""
    folder = Path("/proc/self/fd")
    return folder.is_dir() and any(link.resolve().name == "nvidia-uvm" for link in list(folder.iterdir()))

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
from typing import Any, NamedTuple

from studies.process.hooks.sitecustomize import is_library

SAFE = frozenset(
    {"numpy", "scipy", "pandas", "pyarrow", "sklearn", "sympy", "pydantic", "hydra", "omegaconf", "optuna"}
    | {"torch", "torchvision", "torchmetrics", "lightning", "pytorch_lightning", "transformers", "ray"}
)
"""These survive a fork, and importing them doesn't change what other libraries compute."""
MAX_WORDS = 16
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


class Loaded(NamedTuple):
    """What one import did in the parent."""

    changes: dict[str, str | None]
    """The variables that a run must have set by then."""
    words: int = 0
    """How many it took from `random`, which a run's import must take too."""
    brought: tuple[str, ...] = ()
    """The other packages that it loaded."""


class Preloaded:
    def __init__(self) -> None:
        self.modules: dict[str, Loaded] = {}

    def load(self, imports: Sequence[Import]) -> str | None:
        """Gives the module, if any, after whose import this process is no fit parent."""
        for name, changes in imports:
            if name not in sys.modules and not self._load(name, changes):
                return name
        return None

    def _load(self, name: str, changes: dict[str, str | None]) -> bool:
        changes = {key: value for key, value in changes.items() if os.environ.get(key) != value}
        before, loaded = {key: os.environ.get(key) for key in changes}, set(sys.modules)
        states, python_state = _random_states(), random.getstate()
        _set_variables(changes)
        try:
            importlib.import_module(name)
        except Exception:
            return False
        _set_variables(before)
        new, words = sys.modules.keys() - loaded, _words_drawn_since(python_state)
        brought = tuple(top for top in new - sys.stdlib_module_names - {name} if "." not in top)
        self.modules |= dict.fromkeys(brought, Loaded(changes)) | {name: Loaded(changes, words or 0, brought)}
        can_replay = words is not None and states.items() <= _random_states().items()
        return can_replay and all(map(_is_installed, new)) and not _has_touched_cuda()

    def guard(self, start_cold: Callable[[], None]) -> None:
        """In a run: check each module when the run first asks for it."""
        pending, at_fork, asked = dict(self.modules), dict(variables()), set[str]()
        plain_import, import_module = builtins.__import__, importlib.import_module

        def check(name: str) -> None:
            if not name or name in asked:
                return
            asked.add(name)
            check(name.rpartition(".")[0])
            if (loaded := pending.pop(name, None)) is None:
                return
            found = None if "." in name else PathFinder.find_spec(name)
            is_hidden = found and found.origin and found.origin != module_file(name)
            if is_hidden or changed_variables(at_fork) != loaded.changes:
                start_cold()
            random.getrandbits(32 * loaded.words)
            for package in loaded.brought:
                pending.pop(package, None)

        def checking_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            if pending and not level:
                for item in fromlist or ("",):
                    check(f"{name}.{item}" if item else name)
            return plain_import(name, globals, locals, fromlist, level)

        def checking_import_module(name: str, package: str | None = None) -> Any:
            check("" if name.startswith(".") else name)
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


def _words_drawn_since(state: Any) -> int | None:
    """None where `random` has been seeded since, or drawn from at length."""
    replay, now = random.Random(), random.getstate()
    replay.setstate(state)
    for words in range(MAX_WORDS):
        if replay.getstate() == now:
            return words
        replay.getrandbits(32)
    return None


def _random_states() -> dict[str, Any]:
    states: dict[str, Any] = {}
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

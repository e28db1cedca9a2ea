"""Imports a workload from the source that was hashed, not from what is on disk by now."""

import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import studies.api  # noqa: F401 (a user's own `core` may hide ours by the time that they ask for it)
from studies.plan.digests import path_digest
from studies.plan.programs import Program
from studies.plan.sources import Module, Sources

OURS = ("core", "cluster", "studies")
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class _Loader(SourceFileLoader):
    def __init__(self, name: str, module: Module) -> None:
        super().__init__(name, str(module.path))
        self._module = module

    def get_code(self, fullname: str | None) -> CodeType:
        return self.source_to_code(self._module.text, self.path)


class _Finder:
    def __init__(self, sources: Sources) -> None:
        self._modules = sources.modules

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (module := self._modules.get(name)) is None:
            return None
        folders = [str(module.path.parent)] if module.is_package else None
        return importlib.util.spec_from_file_location(
            name, module.path, loader=_Loader(name, module), submodule_search_locations=folders
        )


class _AfterImport:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._action()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


@contextmanager
def _first_finder(finder: Any) -> Iterator[None]:
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def once_imported(name: str, action: Callable[[], None]) -> Iterator[None]:
    """Act on a library now if it is loaded, or else as soon as anyone imports it."""
    if name in sys.modules:
        action()
    with _first_finder(_AfterImport(name, action)):
        yield


@contextmanager
def built_in_sources(sources: Sources) -> Iterator[None]:
    with _first_finder(_Finder(sources)):
        yield


def function_of(program: Program) -> Callable[..., Any]:
    module, name = program.entry
    return getattr(importlib.import_module(module), name)


class UserImports:
    """Each run imports the user's modules afresh, so that their globals don't carry over.

    For that long they also take the place of any module of the same name, ours included.
    """

    def __init__(self) -> None:
        self._seen = set(sys.modules)
        self._kept: dict[str, Path] = {}

    @contextmanager
    def of(self, sources: Sources, folder: Path, late_sources: dict[str, str]) -> Iterator[None]:
        """Fills `late_sources` with the user's files that were imported but aren't among `sources`."""
        tops = {name.partition(".")[0] for name in sources.modules}
        clashes = tops & sys.modules.keys()
        hidden = {
            n: sys.modules.pop(n) for n in list(sys.modules) if clashes and n.partition(".")[0] in clashes
        }
        path_before = sys.path[:]
        sys.path[:0] = map(str, sources.roots)
        try:
            with _first_finder(_Finder(sources)):
                yield
        finally:
            planned = {module.path for module in sources.modules.values()}
            files = self._forget_local_modules(tops, hidden, [folder, *sources.roots])
            for file in (files | set(self._kept.values())) - planned:
                if file.is_file():
                    late_sources[os.path.relpath(file, folder)] = path_digest(file)
            sys.modules.update(hidden)
            sys.path[:] = path_before

    def _forget_local_modules(self, tops: set[str], hidden: dict[str, Any], folders: list[Path]) -> set[Path]:
        """Gives their files. Code from elsewhere, such as an editable install, stays loaded."""
        files = set()
        for name in sys.modules.keys() - (self._seen - hidden.keys()):
            top = name.partition(".")[0]
            location: Any = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            file = Path(location) if _is_users(location) and (top in tops or top not in OURS) else None
            if top in tops or (file and any(map(file.is_relative_to, folders))):
                del sys.modules[name]
                files |= {file} if file else set()
                continue
            self._seen.add(name)
            if file:
                self._kept[name] = file
        return files


def _is_users(location: Any) -> bool:
    return (
        isinstance(location, str)
        and location.endswith(".py")
        and not location.startswith(STANDARD_LIBRARY)
        and not any(folder in location for folder in ("/site-packages/", "/dist-packages/"))
    )

"""The source that a run depends on: a module, and the modules beside it that it imports.

Found by reading, never by importing, since planning must not run anyone's code. Workers import the very
bytes that were hashed, so an edit during a study can't slip into it.
"""

import ast
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.errors import InputError
from studies.plan.digests import digest


@dataclass(frozen=True)
class Module:
    path: Path
    text: bytes
    """Empty for a folder without `__init__.py`."""

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py"


@dataclass(frozen=True)
class Sources:
    roots: tuple[Path, ...]
    modules: dict[str, Module]
    libraries: frozenset[str]
    """Top-level names of all else that is imported."""

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        # Git may check a file out with either line end.
        return {name: digest(module.text.replace(b"\r\n", b"\n")) for name, module in self.modules.items()}


def module_name(file: Path) -> tuple[Path, str]:
    """The folder to import a file from, and its name there."""
    root, parts = file.parent, [file.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    return root, ".".join(parts)


def collect(entries: Sequence[str], roots: Sequence[Path], package: str | None = None) -> Sources:
    """With a `package`, whatever else lies in the roots counts as a library."""
    modules: dict[str, Module] = {}
    waiting, seen = list(entries), set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        parts = name.split(".")
        if package not in (None, parts[0]):
            continue
        root, path = next(((root, path) for root in roots if (path := _file_of(root, parts))), (None, None))
        if root is None or path is None:
            continue
        modules[name] = module = Module(path, path.read_bytes())
        waiting += _imports(module, name)
        for depth in range(1, len(parts)):
            parent = ".".join(parts[:depth])
            modules.setdefault(parent, Module(root.joinpath(*parts[:depth], "__init__.py"), b""))
            waiting.append(parent)
    libraries = frozenset(name.partition(".")[0] for name in seen) - modules.keys()
    return Sources(tuple(roots), dict(sorted(modules.items())), libraries)


def top_level_names(module: Module) -> set[str] | None:
    """What a module defines, or None where only running it would tell."""
    names = set()
    for node in ast.walk(_parse(module)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
    return None if names & {"*", "__getattr__"} else names


def _file_of(root: Path, parts: Sequence[str]) -> Path | None:
    candidates = (root.joinpath(*parts, "__init__.py"), root.joinpath(*parts[:-1], f"{parts[-1]}.py"))
    return next((path for path in candidates if path.is_file()), None)


def _parse(module: Module) -> ast.Module:
    try:
        return ast.parse(module.text, module.path)
    except SyntaxError as error:
        raise InputError(f"{module.path}, line {error.lineno}: {error.msg}") from None


@functools.lru_cache(maxsize=4096)
def _imports(module: Module, name: str) -> tuple[str, ...]:
    package = name.split(".") if module.is_package else name.split(".")[:-1]
    return tuple(found for node in _statements(_parse(module)) for found in _imported_by(node, package))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, without the expressions, which are most of a tree and hold no import."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _statements(child)


def _imported_by(node: ast.AST, package: list[str]) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    base = package[: len(package) - node.level + 1] if node.level else []
    base += node.module.split(".") if node.module else []
    return [".".join(base), *(".".join([*base, alias.name]) for alias in node.names)] if base else []

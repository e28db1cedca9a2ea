"""Guesses from a project's text, for what must be decided before any run: what to ship, and who gets a GPU.

No result's staleness rests on them, but for runs from Ablata 0.1 that the user has accepted.
"""

import glob
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from studies.process.hooks.sitecustomize import is_library
from studies.reads.meaning import is_code

MAX_FOLDERS = MAX_CODE_FILES = 2000
MAX_NAMES = 500
"""A folder with more in it holds data."""
NOT_CODE = {"__pycache__", "node_modules", "site-packages"}
NOT_CODE_WITH = {"pyvenv.cfg", "conda-meta", "ablata.json"}
PROGRAMS = (".py", ".sh", ".bash")
IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+)?import\s+\(?([\w., ]+)", re.MULTILINE)
QUOTED = re.compile(r"""["']([\w./*+@-]{1,200})["']""")
WORD = re.compile(r"[\w./*+@-]{1,200}")
STUDY_KEY = re.compile(r"^(workload|stages|extends):", re.MULTILINE)


def code_files(top: Path) -> list[Path]:
    """The programs and settings below a folder, the nearest first."""
    found: list[Path] = []
    waiting = deque([str(top)])
    for _ in range(MAX_FOLDERS):
        if not waiting or len(found) >= MAX_CODE_FILES:
            break
        folder = waiting.popleft()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        is_top = folder == str(top)
        if not is_top and (len(entries) > MAX_NAMES or NOT_CODE_WITH & {entry.name for entry in entries}):
            continue
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name in NOT_CODE:
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
            elif entry.is_file(follow_symlinks=False) and is_code(entry.name, 0):
                found += [Path(entry.path)] if is_code(entry.name, entry.stat().st_size) else []
    return found[:MAX_CODE_FILES]


def imported_names(script: Path, roots: Iterable[Path]) -> set[str]:
    """The top-level names that a script imports, itself or through the modules beside it."""
    return _follow_imports(script, list(roots))[0]


def local_modules(script: Path, roots: Iterable[Path]) -> list[Path]:
    """The script, and then the modules beside it that it imports."""
    return [script, *sorted(_follow_imports(script, list(roots))[1] - {script})]


def _follow_imports(script: Path, roots: list[Path]) -> tuple[set[str], set[Path]]:
    names, seen, waiting = set(), {script}, [script]
    while waiting:
        file = waiting.pop()
        for package, listed in IMPORT.findall(_text(file)):
            for item in (words[0] for words in map(str.split, listed.split(",")) if words):
                parts = f"{package}.{item}".strip(".").split(".")
                names.add(parts[0])
                for root in (root for root in (file.parent, *roots) if not is_library(str(root))):
                    paths = [root.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1)]
                    options = [
                        option for path in paths for option in (Path(f"{path}.py"), path / "__init__.py")
                    ]
                    new = {option for option in options if option not in seen and option.is_file()}
                    seen |= new
                    waiting += new
    return names, seen


def likely_inputs(folder: Path, settings: Iterable[str]) -> list[Path]:
    """A project's programs, and the files and folders that they or the settings name by a relative path."""
    found = dict.fromkeys(file for file in code_files(folder) if file.suffix in PROGRAMS)
    waiting = deque(found)
    named = [
        path for text in settings for word in (text, *WORD.findall(text)) for path in _named(folder, word)
    ]
    while named or waiting:
        if not named:
            file = waiting.popleft()
            words = set((QUOTED if file.suffix == ".py" else WORD).findall(_text(file)))
            starts = {folder, file.parent}
            named = [path for word in sorted(words) for start in starts for path in _named(start, word)]
        for path in named:
            # A folder above is named to import from it.
            is_above = folder.is_relative_to(path)
            for new in (item for item in (path.glob("*.py") if is_above else [path]) if item not in found):
                if not (new.suffix in (".yaml", ".yml") and STUDY_KEY.search(_text(new))):
                    found[new] = None
                    waiting += (
                        code_files(new) if new.is_dir() else [new] * is_code(new.name, new.stat().st_size)
                    )
        named = []
    return list(found)


def _named(start: Path, word: str) -> Iterator[Path]:
    if word.startswith(("/", "*/", "**")) or word in ("", ".", "*") or len(word) > 200 or "\0" in word:
        return
    for name in glob.iglob(word, root_dir=start) if "*" in word else [word]:  # noqa: PTH207
        path = Path(os.path.normpath(start / name))
        is_hidden = any(part.startswith(".") and part != ".." for part in Path(name).parts)
        if not is_hidden and path.exists() and not any((path / mark).exists() for mark in NOT_CODE_WITH):
            yield path


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""

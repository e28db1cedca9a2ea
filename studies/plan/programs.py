"""What a stage runs: a built-in function, a user's function, or a command."""

import functools
import glob
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import core
from core.errors import InputError
from studies.plan import sources
from studies.plan.designs import label
from studies.plan.digests import DataFile
from studies.spec import keys
from studies.spec.validation import nearest
from studies.workloads import BUILT_IN

GPU_LIBRARIES = {
    "torch",
    "jax",
    "tensorflow",
    "keras",
    "cupy",
    "lightning",
    "pytorch_lightning",
    "transformers",
}
PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
RUN_PLACEHOLDERS = ("seed", "dir", "upstream")


@dataclass(frozen=True, eq=False)
class Program:
    kind: Literal["built-in", "function", "command"]
    entry: tuple[str, ...]
    """A module and a function, or a command's arguments."""
    sources: sources.Sources
    scripts: dict[str, DataFile] = field(default_factory=dict)
    """The files that a command reads from disk by itself, by path within the study's folder."""

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        return {name: file.digest for name, file in self.scripts.items()} or self.sources.digests

    @property
    def can_use_gpu(self) -> bool:
        return self.kind == "command" or bool(self.sources.libraries & GPU_LIBRARIES)


def built_in_program(function: str) -> Program:
    module, _, name = function.partition(":")
    # Once installed, `core` lies beside PyTorch and every other library.
    found = sources.collect([module], [Path(core.__file__).parent.parent], package="core")
    return Program("built-in", (module, name), found)


def user_program(workload: str | Sequence[Any], folder: Path) -> Program:
    if not isinstance(workload, str):
        return _command([label(argument) for argument in workload], folder)
    file, _, function = workload.rpartition(":")
    if not file.endswith(".py") or not function.isidentifier():
        hint = nearest(workload, list(BUILT_IN))
        raise InputError(f"the workload {workload!r} is neither `file.py:function` nor built in; {hint}")
    path = (folder / file).resolve()
    if not path.is_file():
        raise InputError(f"there is no file {path} for the workload")
    if "." in path.stem:
        raise InputError(f"Python can't import {path.name}, since its name holds a dot")
    root, module = sources.module_name(path)
    found = sources.collect([module], list(dict.fromkeys([root, path.parent, folder])))
    if found.modules[module].path != path:
        raise InputError(f"the package {found.modules[module].path.parent} hides {path.name}; rename one")
    names = sources.top_level_names(found.modules[module])
    if names is not None and function not in names:
        raise InputError(f"{file} has no function {function!r}; {nearest(function, sorted(names))}")
    return Program("function", (module, function), found)


def _command(arguments: list[str], folder: Path) -> Program:
    """Each file among the arguments counts as source, with the local modules that it imports."""
    files = [file for argument in arguments for file in _files_named(argument.rpartition("=")[2], folder)]
    scripts = [file for file in files if file.suffix == ".py"]
    entries = [script.stem for script in scripts]
    for flag, module in itertools.pairwise(arguments):
        if flag == "-m":
            entries += [module, f"{module}.__main__"]
    found = sources.collect(entries, list(dict.fromkeys([*(script.parent for script in scripts), folder])))
    files += [module.path for module in found.modules.values() if module.path.is_file()]
    named = {
        file.as_posix().removeprefix(f"{folder.as_posix()}/"): DataFile.read(file, file.name)
        for file in sorted(set(files))
    }
    return Program("command", tuple(arguments), found, named)


def _files_named(word: str, folder: Path) -> list[Path]:
    """A full path counts only for a script: the rest are programs and data that sit on the cluster."""
    is_script, is_full = word.endswith(".py"), Path(word).is_absolute()
    if len(word) >= 255 or (is_full and not is_script):
        return []
    if is_script and placeholders([word]):
        pattern = PLACEHOLDER.sub("*", glob.escape(word))
        return [folder / name for name in glob.iglob(pattern, root_dir=folder)]  # noqa: PTH207
    if is_script and not is_full and not (folder / word).is_file():
        raise InputError(f"there is no file {folder / word} for the command")
    return [folder / word] if (folder / word).is_file() else []


def fill_placeholders(
    arguments: Sequence[str], config: Mapping[str, Any], run: Mapping[str, Any]
) -> list[str]:
    """`{key}` becomes a setting, or the run's seed or folder. A list fills several arguments when alone."""

    def value_of(key: str) -> Any:
        value = run[key] if key in run else keys.lookup(config, key)
        if value is keys.MISSING:
            raise InputError(f"the command's {{{key}}} is not a setting; {nearest(key, [*config, *run])}")
        return value

    filled: list[str] = []
    for argument in arguments:
        whole = PLACEHOLDER.fullmatch(argument)
        if whole and whole[1] and isinstance(items := value_of(whole[1]), list):
            filled += map(label, items)
        else:
            filled.append(PLACEHOLDER.sub(lambda m: label(value_of(m[1])) if m[1] else m[0][0], argument))
    return filled


def placeholders(arguments: Sequence[str]) -> list[str]:
    return [key for argument in arguments for key in PLACEHOLDER.findall(argument) if key]

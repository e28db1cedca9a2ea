"""Which of the user's files go into a bundle."""

import contextlib
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from core.errors import InputError
from core.workload import Stage
from studies.plan.data import files_in
from studies.plan.guessing import NOT_CODE, NOT_CODE_WITH, code_files, likely_inputs
from studies.plan.plan import Plan
from studies.plan.stages import package_of
from studies.reads.contents import ABSENT
from studies.reads.meaning import is_code
from studies.spec import keys

log = logging.getLogger(__name__)

MAX_SNAPSHOT_BYTES = 64 * 2**20
MAX_GUESSED_BYTES = 64 * 2**20
"""Of all files that the code names but no run was seen to read. They may be its outputs."""


class Choice:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._folder = plan, plan.study.folder
        self._stages = list(_possible_stages(plan))
        self._is_users = any(stage.is_users for stage in self._stages)
        self.declared = sorted({path for stage in self._stages for path in stage.files.values()})

    def packages(self) -> dict[str, str]:
        """By name."""
        return {name.strip("<>"): path for stage in self._stages for name, path in package_of(stage).items()}

    def code(self) -> list[str]:
        """Programs and settings: those below the study's folder, and others that earlier runs read."""
        found = [*self._scripts(), *map(str, code_files(self._folder))] if self._is_users else []
        found += [path for path in self._read_before("file") if is_code(path, 0)]
        shared = tuple(f"{folder}/" for folder in self._plan.project.shared)
        chosen, size = [], 0
        for path in map(Path, dict.fromkeys(found)):
            if path.is_file() and not path.is_symlink() and os.access(path, os.R_OK):
                size += path.stat().st_size
                if size <= MAX_SNAPSHOT_BYTES and not str(path).startswith(shared):
                    chosen.append(str(path))
        return chosen

    def _scripts(self) -> list[str]:
        return [os.path.normpath(self._folder / stage.script) for stage in self._stages if stage.script]

    def _read_before(self, *kinds: str) -> Iterator[str]:
        """By a relative path."""
        reads = {key: value for found in self._plan.staleness.loaded.values() for key, value in found.items()}
        for (kind, _, name), value in ((key.partition(":"), value) for key, value in reads.items()):
            if kind in kinds and value not in (ABSENT, "folder") and not name.startswith(("/", "<")):
                yield os.path.normpath(self._folder / name)

    def to_ship(self, declared: Iterable[str]) -> list[str]:
        """What is declared, what earlier runs read, and what the code and the settings name."""
        study = self._plan.study
        needed = [*declared, *self._scripts(), *filter(os.path.isfile, self._read_before("file", "exists"))]
        texts = list(keys.texts_in({key: value for key, value in study.raw.items() if key != "shared"}))
        # A file that a setting names is needed, however large.
        named = {os.path.normpath(self._folder / text) for text in texts if not text.startswith("/")}
        room = MAX_GUESSED_BYTES
        for path in map(str, likely_inputs(self._folder, texts) if self._is_users else ()):
            size = 0 if path in named and Path(path).is_file() else _size_within(path, room)
            if size is None:
                log.warning(
                    "%s is too large to ship on a guess; a run that needs it will fail and say so", path
                )
            else:
                room -= size
                needed.append(path)
        return list(dict.fromkeys(needed))

    def left_behind(self, shipped: Iterable[str]) -> list[str]:
        """What lies beside shipped files, within the study's folder."""
        taken = {str(part) for path in map(Path, shipped) for part in (path, *path.parents)} | {
            str(self._folder)
        }
        folders = [path for path in map(Path, taken) if path.is_relative_to(self._folder) and path.is_dir()]
        shared = self._plan.project.shared
        return sorted(
            str(path)
            for folder in (folders if self._is_users else ())
            for path in folder.iterdir()
            if str(path) not in taken and str(path) not in shared and not _is_no_input(path, self._plan)
        )


def _is_no_input(path: Path, plan: Plan) -> bool:
    if path.name in (*NOT_CODE, ".git", ".ablata-jobs") or path == plan.study.file:
        return True
    return any((path / mark).exists() for mark in NOT_CODE_WITH)


def _size_within(path: str, room: int) -> int | None:
    size = 0
    try:
        for _, info in files_in(path):
            if (size := size + info.st_size) > room:
                return None
    except OSError:
        return None
    return size


def _possible_stages(plan: Plan) -> Iterator[Stage]:
    """A search may choose among data files."""
    yield from {id(task.stage): task.stage for task in plan.tasks.values()}.values()
    space = plan.study.spec.search.space if plan.study.spec.search else {}
    first: dict[str, Any] = {
        key: (dimension.choices or [dimension.low])[0] for key, dimension in space.items()
    }
    choices: list[dict[str, Any]] = [
        {key: text} for key, d in space.items() for text in d.choices or () if isinstance(text, str)
    ]
    for config in plan.design.configs.values() if space else ():
        for change in [{}, first, *choices, *(first | choice for choice in choices)]:
            with contextlib.suppress(InputError):
                yield from plan.stages.of(keys.overridden(config, change))

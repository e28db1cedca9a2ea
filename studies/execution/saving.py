"""Which of a run's files are stored, and under what names."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from studies.sandbox.folder import Folder

MAX_NAME_BYTES = 230
"""File systems allow 255, and the store adds to a name while it writes."""
PARENT, BESIDE = "_parent", "_working-folder"
"""In a saved name: in place of `..`, and before a name that `run.dir` has too."""


class Saved(NamedTuple):
    files: dict[str, Path]
    written: dict[str, str]
    """See `Record.written`."""
    refused: list[str]
    """Each file that can't be stored, with the cause."""


def files_to_save(run_dir: Path, folder: Folder) -> Saved:
    saved = Saved({}, {}, [])
    for path in _files_below(run_dir, folder, (), saved.refused):
        _add(saved, path.relative_to(run_dir).as_posix(), path)
    tops = {name.partition("/")[0] for name in saved.files}
    for place in folder.written():
        relative = os.path.relpath(place, folder.path)
        name = "/".join(PARENT if part == ".." else part for part in relative.split("/"))
        name = f"{BESIDE}/{name}" if name.partition("/")[0] in tops else name
        if _add(saved, name, Path(place)):
            saved.written[name] = relative
    return saved


def _files_below(top: Path, folder: Folder, above: tuple[Path, ...], refused: list[str]) -> Iterator[Path]:
    """Links are followed, since what they lead to may be gone by the time that the files are used."""
    for path in sorted(top.iterdir()) if os.access(top, os.R_OK | os.X_OK) else ():
        if path.is_symlink():
            folder.make_real(str(path))
        if path.is_file():
            yield path
        elif not path.is_dir():
            refused.append(f"{path.name!a} is neither a file nor a folder")
        elif any(seen.is_relative_to(path.resolve()) for seen in (*above, top.resolve())):
            refused.append(f"{path.name!a} is a link to a folder that holds it")
        else:
            yield from _files_below(path, folder, (*above, top.resolve()), refused)


def _add(saved: Saved, name: str, path: Path) -> bool:
    encoded = os.fsencode(name)
    if encoded.decode(errors="replace") != name:
        saved.refused.append(f"{encoded!r} has a name that isn't UTF-8")
    elif max(map(len, encoded.split(b"/"))) > MAX_NAME_BYTES:
        saved.refused.append(f"{name!r} has a name of over {MAX_NAME_BYTES} bytes")
    elif not os.access(path, os.R_OK):
        saved.refused.append(f"{name!r} can't be read")
    else:
        saved.files[name] = path
    return name in saved.files

"""Declared data: a study's `inputs`, and the files that a workload's settings name."""

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from core.errors import InputError
from studies.reads.contents import Reads
from studies.reads.digests import Hasher, digest


class DataFile(NamedTuple):
    """A file or folder as it was when the study was planned."""

    path: str
    digest: str

    @property
    def anchor(self) -> str:
        return f"<data {self.digest}>"


def hash_data(path: str, original: str, written_as: str, hasher: Hasher) -> tuple[DataFile, Reads]:
    """Also gives each file in it as a run would record it. `original` is where `path` is now."""
    try:
        found = {name: hasher.of(original + name, info) for name, info in files_in(original)}
    except OSError as error:
        raise InputError(f"can't read {written_as}: {error.strerror} ({error.filename})") from None
    whole = found[""].raw if "" in found else digest({name[1:]: one.raw for name, one in found.items()})
    data = DataFile(path, whole)
    start = f"file:{data.anchor}"
    return data, {start + name: one.meaning for name, one in found.items()}


def files_in(path: str, name: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Each with its name below `path`, which begins with a slash, or is empty for `path` itself."""
    info = os.stat(path + name)  # noqa: PTH116 (a `Path` would cost more than the call)
    if stat.S_ISREG(info.st_mode):
        yield name, info
    elif stat.S_ISDIR(info.st_mode):
        for child in sorted(os.listdir(path + name)):  # noqa: PTH208
            if child != "__pycache__":
                yield from files_in(path, f"{name}/{child}")

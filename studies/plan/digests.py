"""Hashes of settings and of data."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.errors import InputError

DIGEST_LENGTH = 24


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(content: bytes | Any) -> str:
    data = content if isinstance(content, bytes) else canonical(content).encode()
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def path_digest(path: Path) -> str:
    """Of a file's content, or of a folder's names and contents."""
    if path.is_dir():
        return digest({file.relative_to(path).as_posix(): path_digest(file) for file in _files_in(path)})
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:DIGEST_LENGTH]


def current_digests(folder: Path, paths: list[str]) -> dict[str, str]:
    return {path: path_digest(folder / path) if (folder / path).exists() else "missing" for path in paths}


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    children = [child for child in sorted(path.iterdir()) if child.name != "__pycache__"]
    return [file for child in children for file in _files_in(child)]


def _signature(path: Path) -> str:
    return digest([(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in _files_in(path)])


@dataclass(frozen=True)
class DataFile:
    """A file or folder as it was when the study was planned."""

    path: Path
    digest: str
    signature: str

    @classmethod
    def read(cls, path: Path, written_as: str) -> "DataFile":
        try:
            signature = _signature(path)
            return cls(path, path_digest(path), signature)
        except OSError as error:
            raise InputError(f"can't read {written_as}: {error.strerror} ({error.filename})") from None

    def check_unchanged(self) -> None:
        """Otherwise a result of the new content would be stored under the id of the old."""
        if _signature(self.path) != self.signature and path_digest(self.path) != self.digest:
            raise InputError(f"{self.path} changed while the study was running; run it again")

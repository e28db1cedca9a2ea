"""Hashes of settings and of files. A file is hashed once on each machine, until it changes."""

import contextlib
import hashlib
import json
import marshal
import os
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from studies.reads.meaning import is_code, meaning
from studies.store.cache import private_folder

DIGEST_LENGTH = 24

Signature = tuple[int, int, int, int]


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(content: bytes | Any) -> str:
    data = content if isinstance(content, bytes) else canonical(content).encode()
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def signature(info: os.stat_result) -> Signature:
    """No program can put back the time of the last change, as `cp -p` does that of the last write."""
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


class FileDigests(NamedTuple):
    raw: str
    meaning: str
    """The same, but for code and settings, where comments and layout don't count."""


class Hasher:
    def __init__(self) -> None:
        self._folders: dict[str, dict[str, tuple[Signature, str, str]]] = {}
        self._unsaved: set[str] = set()
        self._meanings: dict[tuple[str, str], str] = {}

    def of(self, path: str, info: os.stat_result) -> FileDigests:
        folder, _, name = path.rpartition("/")
        known = self._known(folder)
        entry, now = known.get(name), signature(info)
        if entry is not None and entry[0] == now:
            return FileDigests(entry[1], entry[2])
        has_settled = _has_settled(info)
        found = self._hash(path, is_code(name, info.st_size))
        if has_settled:
            known[name] = now, *found
            self._unsaved.add(folder)
        return found

    def unchanged(self, folder: str, times: Mapping[str, int]) -> dict[str, str]:
        """The meaning of each of a folder's files whose last change is still the one at the given time."""
        known, found = self._known(folder), {}
        for name, time_then in times.items():
            try:
                info = os.stat(f"{folder}/{name}")
                if info.st_ctime_ns != time_then:
                    continue
                entry = known.get(name)
                is_known = entry is not None and entry[0] == signature(info)
                found[name] = entry[2] if entry and is_known else self.of(f"{folder}/{name}", info).meaning
            except OSError:
                continue
        return found

    def _known(self, folder: str) -> dict[str, tuple[Signature, str, str]]:
        if folder not in self._folders:
            self._folders[folder] = self._load(folder)
        return self._folders[folder]

    def _hash(self, path: str, as_code: bool) -> FileDigests:
        with open(path, "rb") as stream:
            if not as_code:
                raw = hashlib.file_digest(stream, "sha256").hexdigest()[:DIGEST_LENGTH]
                return FileDigests(raw, raw)
            content = stream.read()
        key = digest(content), path.rpartition(".")[2]
        if key not in self._meanings:
            self._meanings[key] = digest(meaning(path, content))
        return FileDigests(key[0], self._meanings[key])

    def save(self, temporary: str | None = None) -> None:
        """Nothing is kept of the files below a `temporary` folder."""
        self._unsaved = {
            folder for folder in self._unsaved if not (temporary and folder.startswith(temporary))
        }
        with contextlib.suppress(OSError):  # It only saves time.
            while self._unsaved:
                folder = self._unsaved.pop()
                path = _cache_file(folder)
                path.parent.mkdir(exist_ok=True)
                partial = path.with_suffix(f".{secrets.token_hex(4)}")
                partial.write_bytes(marshal.dumps(self._load(folder) | self._folders[folder]))
                partial.replace(path)

    @staticmethod
    def _load(folder: str) -> dict[str, tuple[Signature, str, str]]:
        try:
            return marshal.loads(_cache_file(folder).read_bytes())
        except (OSError, EOFError, ValueError):
            return {}


def _has_settled(info: os.stat_result) -> bool:
    """Within one tick of its file system's clock, a file can change again and keep its signature."""
    tick_ns = 2 * 10**7 if info.st_ctime_ns % 10**7 else 2 * 10**9
    return time.time_ns() - info.st_ctime_ns > tick_ns


def _cache_file(folder: str) -> Path:
    return private_folder() / "digests" / digest(os.fsencode(folder))

"""Files below one root, on any file system that Arrow knows. Paths are relative and use `/`."""

import contextlib
import hashlib
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from core.errors import InputError

PARTIAL = ".partial"
CHUNK_BYTES = 1 << 22


class Checksum(NamedTuple):
    size: int
    sha256: str


class Entry(NamedTuple):
    size: int
    modified: float


class DamagedFileError(Exception):
    """A stored file is missing, or isn't what was written."""


def stamp() -> str:
    """A name that no other writer picks, and that sorts by time."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


def parquet_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue()


def parquet_file(data: bytes, dictionaries: tuple[str, ...] = ()) -> pq.ParquetFile:
    return pq.ParquetFile(
        pa.BufferReader(data), read_dictionary=dictionaries, page_checksum_verification=True
    )


def copy_and_hash(source: IO[bytes], sink: IO[bytes] | None) -> Checksum:
    digest, size = hashlib.sha256(), 0
    while chunk := source.read(CHUNK_BYTES):
        digest.update(chunk)
        size += len(chunk)
        if sink is not None:
            sink.write(chunk)
    return Checksum(size, digest.hexdigest())


class Files:
    def __init__(self, uri: str) -> None:
        try:
            self.fs, self.root = pyarrow.fs.FileSystem.from_uri(uri)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"the store's address can't be used: {error}") from error
        self.is_local = isinstance(self.fs, pyarrow.fs.LocalFileSystem)

    def full(self, path: str) -> str:
        return f"{self.root}/{path}" if path else self.root

    def list(self, folder: str, recursive: bool = True) -> dict[str, Entry]:
        """The whole files in a folder, by their paths within it."""
        base = self.full(folder)
        selector = pyarrow.fs.FileSelector(base, recursive=recursive, allow_not_found=True)
        return {
            info.path[len(base) + 1 :]: Entry(info.size, (info.mtime_ns or 0) / 1e9)
            for info in self.fs.get_file_info(selector)
            if info.is_file and not info.path.endswith(PARTIAL)
        }

    def exists(self, path: str) -> bool:
        return self.fs.get_file_info(self.full(path)).is_file

    def read(self, path: str) -> bytes:
        with self.fs.open_input_file(self.full(path)) as stream:
            return stream.read()

    def write(self, path: str, data: bytes | pa.Buffer) -> Checksum:
        with self._replacing(path) as sink:
            sink.write(data)
        return Checksum(len(data), hashlib.sha256(data).hexdigest())

    def upload(self, source: Path, path: str) -> Checksum:
        with source.open("rb") as stream, self._replacing(path) as sink:
            return copy_and_hash(stream, sink)

    def verify(self, path: str, expected: Checksum, sink: IO[bytes] | None = None) -> None:
        """Check a file against its checksum, copying it to `sink` on the way."""
        try:
            with self.fs.open_input_file(self.full(path)) as stream:
                found = copy_and_hash(stream, sink)
        except FileNotFoundError:
            raise DamagedFileError(f"{path} is missing") from None
        if found != expected:
            raise DamagedFileError(f"{path} doesn't match its checksum")

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.fs.delete_file(self.full(path))

    def delete_folder(self, path: str) -> None:
        if self.is_local:
            shutil.rmtree(self.full(path), ignore_errors=True)
        else:
            self.fs.delete_dir_contents(self.full(path), missing_dir_ok=True)

    @contextlib.contextmanager
    def _replacing(self, path: str) -> Iterator[IO[bytes]]:
        """A stream whose content appears whole or not at all. An object store does that by itself."""
        target = self.full(path)
        if not self.is_local:
            with self.fs.open_output_stream(target, compression=None) as sink:
                yield sink
            return
        partial = f"{target}.{secrets.token_hex(4)}{PARTIAL}"
        self.fs.create_dir(target.rpartition("/")[0])
        try:
            with self.fs.open_output_stream(partial, compression=None) as sink:
                yield sink
            self.fs.move(partial, target)
        except BaseException:
            Path(partial).unlink(missing_ok=True)
            raise

"""Files below one root, on any file system that Arrow knows. Paths are relative and use `/`."""

import contextlib
import functools
import hashlib
import re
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
KEY_IN_ADDRESS = re.compile(
    r"://[^/:]*:.*@|://.*[?&][\w-]*(key|key_id|secret|token|password|sig)=", re.IGNORECASE
)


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


def refuse_keys(uri: str) -> None:
    """A store's address shows in messages, logs and a job's settings."""
    if KEY_IN_ADDRESS.search(uri):
        raise InputError("the store's address holds a key; give it in the environment instead")


class Files:
    def __init__(self, uri: str) -> None:
        refuse_keys(uri)
        if uri.startswith("s3://"):
            # One request for a small file, in place of the three of an upload in parts.
            uri += ("&" if "?" in uri else "?") + "allow_delayed_open=true"
        try:
            self.fs, root = pyarrow.fs.FileSystem.from_uri(uri)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"the store's address can't be used: {error}") from error
        self.root = root.rstrip("/")
        self.is_local = isinstance(self.fs, pyarrow.fs.LocalFileSystem)

    def full(self, path: str) -> str:
        return f"{self.root}/{path}" if path else self.root

    def list(self, folder: str, recursive: bool = True, any_name: bool = False) -> dict[str, Entry]:
        """The files in a folder, by their paths within it.

        Unless `any_name`, without those that are being written, and the hidden ones that NFS and file
        managers leave. A run's own files can have any name.
        """
        base = self.full(folder)
        selector = pyarrow.fs.FileSelector(base, recursive=recursive, allow_not_found=True)
        return {
            info.path[len(base) + 1 :]: Entry(info.size, (info.mtime_ns or 0) / 1e9)
            for info in self.fs.get_file_info(selector)
            if info.is_file
            and (any_name or not (info.base_name.startswith(".") or info.path.endswith(PARTIAL)))
        }

    def age(self, entry: Entry) -> float:
        """Seconds since a file was written, by the clock of the server that dated it."""
        return time.time() + self._clock_lead - entry.modified

    @functools.cached_property
    def _clock_lead(self) -> float:
        try:
            return self.probe() - time.time()
        except OSError:
            return 0.0  # Whoever may only read has to trust their own clock.

    def probe(self) -> float:
        """Write a file and remove it again. Gives the time that the store put on it."""
        path = f"{stamp()}{PARTIAL}"
        self.write(path, b".")
        written = self.fs.get_file_info(self.full(path)).mtime_ns
        self.delete(path)
        return written / 1e9 if written else time.time()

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
            with contextlib.suppress(FileNotFoundError):
                self.fs.delete_dir(self.full(path))

    @contextlib.contextmanager
    def _replacing(self, path: str) -> Iterator[IO[bytes]]:
        """A stream whose content appears whole or not at all."""
        target = self.full(path)
        if not self.is_local:
            with self.fs.open_output_stream(target, compression=None) as sink:
                try:
                    yield sink
                except BaseException:
                    # Arrow can't abandon an upload: closing it publishes what there is so far.
                    with contextlib.suppress(OSError):
                        sink.close()
                        self.delete(path)
                    raise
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

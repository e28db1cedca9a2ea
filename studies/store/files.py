"""Files below one root, on any file system that Arrow knows. Paths are relative and use `/`."""

import contextlib
import hashlib
import math
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from core.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

PARTIAL = ".partial"
READERS = 32
"""Requests to a bucket that may be under way at once."""
TRUSTED_SECONDS = 2.0
"""A clock within this of the store's is left alone, since S3 dates a file only to the second."""
CLOCK_RETRY_SECONDS = 60.0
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


def stamp(lead: float = 0.0) -> str:
    """A name that no other writer picks, and that sorts by time. Across machines, use `Files.stamp`."""
    return f"{time.time_ns() + round(lead * 1e9):016x}{secrets.token_hex(4)}"


def parquet_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue()


def parquet_file(data: bytes, dictionaries: tuple[str, ...] = ()) -> pq.ParquetFile:
    # Into Arrow's own memory: one of its threads that lets go of Python's during exit aborts the process.
    copy = pa.BufferOutputStream()
    copy.write(data)
    return pq.ParquetFile(
        pa.BufferReader(copy.getvalue()), read_dictionary=dictionaries, page_checksum_verification=True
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
            # Arrow opens no more connections than it has threads for reading.
            pa.set_io_thread_count(max(pa.io_thread_count(), READERS))
        try:
            self.fs, root = pyarrow.fs.FileSystem.from_uri(uri)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"the store's address can't be used: {error}") from error
        self.root = root.rstrip("/")
        self.is_local = isinstance(self.fs, pyarrow.fs.LocalFileSystem)
        self._lead, self._lead_setting, self._lead_until = 0.0, 0.0, -math.inf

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

    def each(self, read: Callable[[T], R], items: Sequence[T]) -> Sequence[R]:
        """In order. On a bucket many run at once, since each mostly waits."""
        if self.is_local or len(items) < 2:
            return [read(item) for item in items]
        with ThreadPoolExecutor(READERS) as pool:
            return [*pool.map(read, items)]

    def age(self, entry: Entry) -> float:
        """Seconds since a file was written, by the clock of the server that dated it."""
        return time.time() + self.clock_lead() - entry.modified

    def stamp(self) -> str:
        """By the store's clock, so that a machine whose own is wrong can't turn the order around."""
        return stamp(self.clock_lead())

    def clock_lead(self) -> float:
        """How far the store's clock is ahead of this machine's. Measured again when that has been set."""
        setting = time.time() - time.monotonic()
        if time.monotonic() > self._lead_until or abs(setting - self._lead_setting) > TRUSTED_SECONDS:
            try:
                before, dated, after = time.time(), self.probe(), time.time()
                is_right = before - TRUSTED_SECONDS < dated < after + TRUSTED_SECONDS
                self._lead, self._lead_until = 0.0 if is_right else dated - before, math.inf
            except OSError:  # Whoever may only read has to trust their own clock.
                self._lead_until = time.monotonic() + CLOCK_RETRY_SECONDS
            self._lead_setting = setting
        return self._lead

    def probe(self) -> float:
        """Write a file and remove it again. Gives the time that the store put on it."""
        path = f"{stamp()}{PARTIAL}"
        self.write(path, b".")
        written = self.fs.get_file_info(self.full(path)).mtime_ns
        self.delete(path)
        return written / 1e9 if written else time.time()

    def exists(self, path: str) -> bool:
        return self.fs.get_file_info(self.full(path)).is_file

    def size(self, path: str) -> int | None:
        return self.fs.get_file_info(self.full(path)).size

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

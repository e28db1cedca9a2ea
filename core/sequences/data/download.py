"""Fetching OEIS's `stripped.gz`. The file is replaced only by a download that is whole and readable."""

from collections.abc import Callable
from http.client import HTTPException
from importlib.metadata import version
from pathlib import Path
from urllib.request import Request, urlopen

from core.errors import InputError
from core.files import MAX_BYTES, replacing
from core.sequences.data.entries import A_NUMBER, Entry
from core.sequences.data.readers import read_sequences

TIMEOUT_SECONDS = 60
BLOCK = 2**20


def _fetch(url: str, path: Path, progress: Callable[[int, int], None]) -> None:
    request = Request(url, headers={"User-Agent": f"ablata/{version('ablata')}"})
    with urlopen(request, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        expected = int(response.headers.get("Content-Length", 0))
        while expected <= MAX_BYTES and file.tell() <= MAX_BYTES and (block := response.read(BLOCK)):
            file.write(block)
            progress(file.tell(), max(expected, file.tell()))
        if max(expected, file.tell()) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MB")
        if file.tell() < expected:
            raise ValueError(f"the connection ended after {file.tell():,} of {expected:,} bytes")


def download_stripped(url: str, path: Path, progress: Callable[[int, int], None]) -> list[Entry]:
    if not url.lower().startswith(("https://", "http://")):
        raise InputError(f"{url} is not an http or https address")
    with replacing(path) as partial:
        try:
            _fetch(url, partial, progress)
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(f"cannot download {url}: {error}") from error
        try:
            entries = read_sequences(partial)
        except InputError as error:
            raise InputError(str(error).replace(str(partial), url)) from error
        if not all(A_NUMBER.match(entry.name) for entry in entries):
            raise InputError(f"{url} is not OEIS's stripped file: its lines do not start with A-numbers")
    return entries

"""What runs read, and which changes to that the user has accepted.

reads/ID.json.gz        one set of reads, named by its hash, so that runs which read the same share it
accepted/STAMP.json     a list of [run or search, what it had, what may stand in for that]
"""

import gzip
import hashlib
import json
import zlib
from collections.abc import Collection

from studies.store.files import DamagedFileError, Files

Acceptance = tuple[str, str, str]


def encode_reads(reads: dict[str, str]) -> tuple[str, bytes]:
    """Its id, and its text."""
    text = json.dumps(reads, sort_keys=True, separators=(",", ":")).encode()
    return _id_of(text), text


def write_reads(files: Files, reads_id: str, text: bytes) -> None:
    """Two workers may both write it, but only with the same bytes."""
    files.write(f"reads/{reads_id}.json.gz", gzip.compress(text, compresslevel=1, mtime=0))


def read_reads(files: Files, reads_id: str) -> dict[str, str]:
    path = f"reads/{reads_id}.json.gz"
    try:
        text = gzip.decompress(files.read(path))
    except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
        text = b""
    if _id_of(text) != reads_id:
        raise DamagedFileError(f"{path} is missing or damaged")
    return json.loads(text)


def _id_of(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:24]


def write_acceptances(files: Files, acceptances: Collection[Acceptance]) -> None:
    files.write(f"accepted/{files.stamp()}.json", json.dumps(list(acceptances)).encode())


def read_acceptances(files: Files) -> list[Acceptance]:
    found = []
    for name in sorted(files.list("accepted")):
        try:
            found += [(scope, old, new) for scope, old, new in json.loads(files.read(f"accepted/{name}"))]
        except ValueError:
            continue  # Its runs are stale again, and `plan` says why.
    return found

"""Results that were computed elsewhere: `imported/KEY/{states,metrics,curves}.parquet` for all of a study's.

A marker and a folder for each run would take minutes to write for a large table.
"""

from collections.abc import Iterable, Mapping
from typing import Literal

import pyarrow as pa

from core.errors import InputError
from studies.store.files import Files, parquet_bytes, parquet_file
from studies.store.manifest import Manifest

FOLDER = "imported"
Part = Literal["states", "metrics", "curves"]
PARTS: tuple[Part, ...] = ("states", "metrics", "curves")


def write(files: Files, key: str, parts: Mapping[Part, pa.Table]) -> None:
    for part, table in parts.items():
        files.write(f"{FOLDER}/{key}/{part}.parquet", parquet_bytes(table))


def read(files: Files, manifests: Iterable[Manifest], part: Part) -> list[pa.Table]:
    """A table for each of those studies that was imported."""
    tables = []
    for manifest in (manifest for manifest in manifests if manifest.import_key):
        path = f"{FOLDER}/{manifest.import_key}/{part}.parquet"
        try:
            tables.append(parquet_file(files.read(path)).read())
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(f"{path} can't be read; import {manifest.name!r} again ({error})") from error
    return tables

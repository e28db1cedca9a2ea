"""A store: its format, its studies, and its runs one at a time."""

import atexit
import functools
import hashlib
import json
import logging
import shutil
import tempfile
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from core.errors import InputError
from studies.store.cache import cached_copy
from studies.store.files import DamagedFileError, Files, parquet_bytes, parquet_file
from studies.store.manifest import Manifest
from studies.store.records import SAVED, Record, preferred, read_marker

log = logging.getLogger(__name__)

FORMAT = 1
FORMAT_FILE = "ablata.json"
LONGEST_FOLDER = 255
CUT = "+"
"""Ends the readable part of a folder whose name was too long. Quoting leaves none in any other."""


class PlannedRun(NamedTuple):
    """A run's place in a study. Arms that share a run each have a row for it."""

    arm: str
    stage: str
    kind: str
    seed: int
    run_id: str
    prefix: str = ""
    final: bool = True
    """No later stage of the arm needs it."""
    pruned: bool = False
    config: str = "{}"
    recipe: str = ""
    """A hash of its workload, stage, settings, seed, declared data, packages, and its needs' recipes."""
    origins: str = "{}"
    """JSON: digests of the run's declared data, and its packages."""


PLAN = pa.schema(
    [
        (name, {str: pa.string(), int: pa.int64(), bool: pa.bool_()}[kind])
        for name, kind in PlannedRun.__annotations__.items()
    ]
)


def planned_runs(plan: pa.Table) -> list[PlannedRun]:
    return [PlannedRun(*row) for row in zip(*(column.to_pylist() for column in plan.columns), strict=True)]


class Store:
    def __init__(self, uri: str | Path) -> None:
        self.uri = str(uri) if "://" in str(uri) else str(Path(uri).expanduser().resolve())
        self.disk = Files(self.uri)
        self.known: Sequence[Record] = ()
        """Results that are there even if no listing shows them: NFS may serve one that is a minute old."""
        self._fetched: dict[str, Path] = {}
        self._studies: dict[str, tuple[Manifest, pa.Table]] = {}
        self.exists = self._check_format()

    def _check_format(self) -> bool:
        try:
            found = json.loads(self.disk.read(FORMAT_FILE))["format"]
        except FileNotFoundError:
            return False
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.uri}/{FORMAT_FILE} is damaged: it should name the format") from None
        except OSError as error:
            raise InputError(f"the store {self.uri} can't be read: {error}") from error
        if found != FORMAT:
            raise InputError(f"the store {self.uri} has format {found}; this Ablata reads format {FORMAT}")
        return True

    def create(self) -> None:
        try:
            if not self.exists:
                self.disk.write(FORMAT_FILE, json.dumps({"format": FORMAT}).encode())
        except OSError as error:
            raise InputError(f"the store {self.uri} can't be written: {error}") from error
        self.exists = True

    def studies(self) -> list[str]:
        paths = sorted(path for path in self.disk.list("studies") if path.endswith(".parquet"))
        newest = {path.partition("/")[0]: f"studies/{path}" for path in paths}
        return sorted(
            self.study_at(path)[0].name if CUT in folder else unquote(folder)
            for folder, path in newest.items()
        )

    @staticmethod
    def study_folder(name: str) -> str:
        folder = quote(name, safe="").replace(".", "%2E")
        if len(folder) > LONGEST_FOLDER:
            folder = folder[:180] + CUT + hashlib.sha256(name.encode()).hexdigest()[:16]
        return f"studies/{folder}"

    def manifest_paths(self, name: str) -> list[str]:
        """Each version of a study, oldest first."""
        folder = self.study_folder(name)
        return [f"{folder}/{file}" for file in sorted(self.disk.list(folder, recursive=False))]

    def manifest(self, name: str) -> Manifest:
        return self.study(name)[0]

    def study(self, name: str) -> tuple[Manifest, pa.Table]:
        """A study as it was last run: its manifest, and a table of `PlannedRun`s."""
        paths, folder = self.manifest_paths(name), self.study_folder(name) + "/"
        # A board outlives thousands of a search's versions.
        kept = self._studies.copy().items()
        self._studies = {path: read for path, read in kept if path in paths or not path.startswith(folder)}
        for path in reversed(paths):
            try:
                return self.study_at(path)
            except FileNotFoundError:
                return self.study(name)  # A running search has just replaced it.
            except DamagedFileError:
                raise InputError(f"{path} is damaged; `ablata run` writes it again") from None
        known = self.studies()
        hint = "; did you mean " + repr(near[0]) + "?" if (near := get_close_matches(name, known, 1)) else ""
        raise InputError(f"the store {self.uri} has no study {name!r}{hint}")

    def study_at(self, path: str) -> tuple[Manifest, pa.Table]:
        if (read := self._studies.get(path)) is None:
            data = self.disk.read(path)
            try:
                table = parquet_file(data).read()
                manifest = Manifest.model_validate_json((table.schema.metadata or {})[b"manifest"])
            except (OSError, ValueError, KeyError) as error:  # Arrow raises OSError for a wrong checksum.
                raise DamagedFileError(f"{path} is damaged") from error
            read = self._studies[path] = manifest, table.replace_schema_metadata()
        return read

    def save_study(self, manifest: Manifest, runs: Sequence[PlannedRun]) -> str:
        self.create()
        columns = list(zip(*runs, strict=True)) or [() for _ in PLAN]
        table = pa.table(columns, schema=PLAN.with_metadata({"manifest": manifest.model_dump_json()}))
        path = f"{self.study_folder(manifest.name)}/{self.disk.stamp()}.parquet"
        self.disk.write(path, parquet_bytes(table))
        return path

    def result(self, run_id: str) -> Record | None:
        """The attempt that readers go by, among those that have ended."""
        shard = f"results/{run_id[:2]}"
        markers = [f"{shard}/{name}" for name in self.disk.list(shard) if name.startswith(run_id)]
        known = {record.marker: record for record in self.known if record.run_id == run_id}
        return preferred([*known.values(), *self._readable([one for one in markers if one not in known])])

    def unfinished(self, run_id: str) -> list[Record]:
        """A run's checkpoints and pauses, newest first."""
        folder = f"unfinished/{run_id}"
        names = sorted(self.disk.list(folder, recursive=False), reverse=True)
        return self._readable([f"{folder}/{name}" for name in names])

    def _readable(self, markers: list[str]) -> list[Record]:
        records = []
        for marker in markers:
            try:
                records.append(read_marker(self.disk, marker))
            except DamagedFileError as error:
                log.warning("a damaged record is left out: %s", error)
        return records

    def finished(self, run_id: str) -> Record:
        record = self.result(run_id)
        if record is None or record.status != "done":
            raise DamagedFileError(f"run {run_id} has no finished result")
        return record

    def files(self, run_id: str) -> list[str]:
        return self.finished(run_id).saved_files

    def fetch(self, run_id: str) -> Path:
        """A finished run's folder on this machine, checked against its checksums. To be read only."""
        record = self.finished(run_id)
        if record.marker not in self._fetched or not self._fetched[record.marker].exists():
            if not record.saved_files:
                folder = _empty_folder()
            elif self.disk.is_local:
                folder = Path(self.disk.full(f"{record.folder}/{SAVED}"))
                for name in record.saved_files:
                    self.disk.verify(f"{record.folder}/{SAVED}{name}", record.files[SAVED + name])
            else:
                folder = cached_copy(self.disk, record)
            self._fetched[record.marker] = folder
        return self._fetched[record.marker]


@functools.cache
def _empty_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="ablata-empty-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder

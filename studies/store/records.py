"""What one attempt at a run left behind: a folder of files, and last a marker with their checksums.

runs/ID/STAMP/{metrics.parquet, curves.parquet, output.log, files/...}
results/XX/ID.STAMP.json          marks an attempt that is done or has failed
unfinished/ID/STAMP/...           the same files, for a checkpoint or a pause
unfinished/ID/STAMP.json          its marker
"""

import contextlib
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.fs
from pydantic import BaseModel, Field, ValidationError

from studies.store.divergence import DIVERGED
from studies.store.files import Checksum, DamagedFileError, Files, parquet_bytes, parquet_file

Point = tuple[int, str, float]
"""Step, metric and value."""

METRICS = pa.schema([("run_id", pa.string()), ("metric", pa.string()), ("value", pa.float64())])
CURVES = METRICS.insert(1, pa.field("step", pa.int64()))
SAVED, OUTPUT = "files/", "output.log"
PRUNED = "it pruned itself"
UNREPORTED = "it reported no result"
"""Like `DIVERGED`, these begin the error of a run that ended without a fault, and without a result."""


class Record(BaseModel, frozen=True, extra="allow"):
    """Fields that it doesn't know stay in it, since a copy in a segment is checked by its size."""

    run_id: str
    status: Literal["done", "failed", "checkpoint", "paused"]
    """A run that pauses without a checkpoint keeps its curves, but can't go on from there."""
    attempt: str = ""
    error: str | None = None
    seconds: float = 0.0
    device: str | None = None
    node: str | None = None
    versions: dict[str, str] = {}
    """Of the libraries that it imported, and what else a table shouldn't mix."""
    recipe: str | None = None
    """What it was asked to compute. Results of one recipe differ only in what they read."""
    reads: list[str] | None = None
    """Ids of all that it read: itself, before its checkpoint, and in the runs that it needs.

    None for a run of Ablata 0.1, which didn't record that.
    """
    written: dict[str, str] = {}
    """The saved files that come from its working folder, each with its path from there."""
    command: list[str] = []
    """The command line, where the stage is a command."""
    clock: list[tuple[int, float]] = []
    """A few of its steps, the first and the last among them, each with the Unix time when it was logged."""
    torch_seed: int | None = None
    """What PyTorch had last been seeded with when the run ended."""
    not_finite: list[str] = []
    """The metrics whose values made it a diverged run."""
    values: dict[str, float] = {}
    """Of a run without a result: each name's last value, where that is finite."""
    read: list[str] = []
    """The patterns that its output was read with."""
    read_names: list[str] = []
    """The metrics and curves that came from those."""
    offsets: dict[str, int] = {}
    """Of a checkpoint; see `Logbook.offsets`."""
    last_step: int | None = None
    """Of a checkpoint: the last that `run.log` was given. None from Ablata 0.1."""
    files: dict[str, Checksum] = {}
    metrics: dict[str, float] = Field(default={}, exclude=True)
    """From `metrics.parquet`, where the record comes from a worker or the index."""

    @property
    def text(self) -> str:
        return self.model_dump_json(exclude_unset=True)

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "failed")

    @property
    def is_final(self) -> bool:
        """It would end the same way again, so it serves a plan even where it has no result."""
        has_outcome = (self.error or "").startswith((DIVERGED, PRUNED, UNREPORTED))
        return self.status == "done" or (self.status == "failed" and has_outcome and self.recipe is not None)

    @property
    def folder(self) -> str:
        return f"{'runs' if self.has_ended else 'unfinished'}/{self.run_id}/{self.attempt}"

    @property
    def marker(self) -> str:
        if self.has_ended:
            return f"results/{self.run_id[:2]}/{self.run_id}.{self.attempt}.json"
        return f"{self.folder}.json"

    @property
    def saved_files(self) -> list[str]:
        """What the run had in its folder."""
        return [name.removeprefix(SAVED) for name in self.files if name.startswith(SAVED)]


def preferred(records: Iterable[Record]) -> Record | None:
    """The attempt that every reader goes by: the first that was done, else the last."""
    ordered = sorted(records, key=lambda record: record.attempt)
    return next((record for record in ordered if record.status == "done"), ordered[-1] if ordered else None)


def curve_table(run_id: str, points: Sequence[Point]) -> pa.Table:
    steps, names, values = zip(*points, strict=True) if points else ((), (), ())
    return pa.table([[run_id] * len(points), steps, names, values], schema=CURVES)


def write_record(
    files: Files,
    record: Record,
    points: Sequence[Point] = (),
    saved: Mapping[str, Path] | None = None,
    output: Path | None = None,
) -> Record:
    """`saved` are the run's files, by the name that they get."""
    uploads = {SAVED + name: path for name, path in sorted((saved or {}).items())}
    if output is not None and output.stat().st_size:
        uploads[OUTPUT] = output
    return _write(
        files, record, points, {name: partial(files.upload, path) for name, path in uploads.items()}
    )


def copy_record(files: Files, record: Record, target: Files, copy: Record, points: Sequence[Point]) -> Record:
    """Stores `copy`, with the output and the saved files of `record`."""

    def copy_file(name: str, path: str) -> Checksum:
        source, place = files.full(f"{record.folder}/{name}"), target.full(path)
        if target.is_local:
            Path(place).parent.mkdir(parents=True, exist_ok=True)
        if files.is_local and target.is_local:
            with contextlib.suppress(OSError):
                os.link(source, place)  # No stored file is ever changed, so two records can share one.
                return record.files[name]
        pyarrow.fs.copy_files(source, place, source_filesystem=files.fs, destination_filesystem=target.fs)
        return record.files[name]

    names = [name for name in record.files if name == OUTPUT or name.startswith(SAVED)]
    return _write(target, copy, points, {name: partial(copy_file, name) for name in names})


def _write(
    files: Files, record: Record, points: Sequence[Point], uploads: Mapping[str, Callable[[str], Checksum]]
) -> Record:
    record, metrics, tables = record.model_copy(update={"attempt": files.stamp()}), record.metrics, {}
    if metrics:
        columns = [[record.run_id] * len(metrics), list(metrics), list(metrics.values())]
        tables["metrics.parquet"] = pa.table(columns, schema=METRICS)
    if points:
        tables["curves.parquet"] = curve_table(record.run_id, points)
    try:
        sums = {name: files.write(f"{record.folder}/{name}", parquet_bytes(t)) for name, t in tables.items()}
        sums |= {name: upload(f"{record.folder}/{name}") for name, upload in uploads.items()}
    except OSError:
        with contextlib.suppress(OSError):
            files.delete_folder(record.folder)  # On a full disk, the next try needs the room.
        raise
    record = record.model_copy(update={"files": sums})
    files.write(record.marker, record.text.encode())
    return record


def read_marker(files: Files, path: str) -> Record:
    try:
        return Record.model_validate_json(files.read(path))
    except (ValidationError, FileNotFoundError):
        raise DamagedFileError(f"{path} is incomplete") from None


def read_file(files: Files, record: Record, name: str) -> bytes:
    """One of a record's files, checked. Empty when it has none of that name."""
    sink = io.BytesIO()
    if name in record.files:
        files.verify(f"{record.folder}/{name}", record.files[name], sink)
    return sink.getvalue()


def copy_output(files: Files, record: Record, target: Path) -> None:
    with target.open("wb") as sink:
        if OUTPUT in record.files:
            files.verify(f"{record.folder}/{OUTPUT}", record.files[OUTPUT], sink)


def with_metrics(files: Files, record: Record) -> Record:
    if not (data := read_file(files, record, "metrics.parquet")):
        return record
    table = parquet_file(data).read(use_threads=False)
    metrics = dict(zip(table["metric"].to_pylist(), table["value"].to_pylist(), strict=True))
    return record.model_copy(update={"metrics": metrics})


def read_curves(files: Files, record: Record) -> pa.Table:
    data = read_file(files, record, "curves.parquet")
    return parquet_file(data).read(use_threads=False) if data else CURVES.empty_table()


def read_points(files: Files, record: Record) -> list[Point]:
    table = read_curves(files, record)
    return list(zip(*(table[name].to_pylist() for name in ("step", "metric", "value")), strict=True))


def copy_saved_files(files: Files, record: Record, target: Path) -> None:
    for name in record.saved_files:
        path = target / name
        if not path.resolve().is_relative_to(target.resolve()):
            raise DamagedFileError(f"{record.marker} names a file outside its folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as sink:
            files.verify(f"{record.folder}/{SAVED}{name}", record.files[SAVED + name], sink)


def delete_record(files: Files, record: Record) -> None:
    files.delete(record.marker)
    files.delete_folder(record.folder)

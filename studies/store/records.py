"""What one attempt at a run left behind: a folder of files, and last a marker with their checksums.

runs/ID/STAMP/{metrics.parquet, curves.parquet, output.log, files/...}
results/XX/ID.STAMP.json          marks an attempt that is done or has failed
unfinished/ID/STAMP/...           the same files, for a checkpoint or a pause
unfinished/ID/STAMP.json          its marker
"""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from studies.store.files import Checksum, DamagedFileError, Files, parquet_bytes, parquet_file, stamp

Point = tuple[int, str, float]
"""Step, metric and value."""

METRICS = pa.schema([("run_id", pa.string()), ("metric", pa.string()), ("value", pa.float64())])
CURVES = METRICS.insert(1, pa.field("step", pa.int64()))
SAVED = "files/"


class Record(BaseModel, frozen=True):
    run_id: str
    status: Literal["done", "failed", "checkpoint", "paused"]
    """A run that pauses without a checkpoint keeps its curves, but can't go on from there."""
    attempt: str = ""
    error: str | None = None
    seconds: float = 0.0
    device: str | None = None
    node: str | None = None
    versions: dict[str, str] = {}
    late_sources: dict[str, str] = {}
    """Digests, by path, of the user's modules that the run imported in ways that planning can't see."""
    files: dict[str, Checksum] = {}

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "failed")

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
    metrics: Mapping[str, float] | None = None,
    points: Sequence[Point] = (),
    folder: Path | None = None,
    output: Path | None = None,
) -> Record:
    record = record.model_copy(update={"attempt": stamp()})
    tables, uploads = {}, {}
    if metrics:
        columns = [[record.run_id] * len(metrics), list(metrics), list(metrics.values())]
        tables["metrics.parquet"] = pa.table(columns, schema=METRICS)
    if points:
        tables["curves.parquet"] = curve_table(record.run_id, points)
    if output is not None and output.stat().st_size:
        uploads["output.log"] = output
    if folder is not None:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                uploads[SAVED + path.relative_to(folder).as_posix()] = path
    sums = {name: files.write(f"{record.folder}/{name}", parquet_bytes(t)) for name, t in tables.items()}
    sums |= {name: files.upload(path, f"{record.folder}/{name}") for name, path in uploads.items()}
    record = record.model_copy(update={"files": sums})
    files.write(record.marker, record.model_dump_json().encode())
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


def read_metrics(files: Files, record: Record) -> dict[str, float]:
    if data := read_file(files, record, "metrics.parquet"):
        table = parquet_file(data).read(use_threads=False)
        return dict(zip(table["metric"].to_pylist(), table["value"].to_pylist(), strict=True))
    return {}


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

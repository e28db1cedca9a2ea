"""Signs of life: each busy worker keeps rewriting one file, which holds its attempts' curves so far."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, TypeAdapter

from studies.store.files import Entry, Files, parquet_bytes, parquet_file
from studies.store.records import Point, curve_table

ALIVE_SECONDS = 30.0
"""A worker that has been silent for longer counts as lost."""


class Heartbeat(BaseModel, frozen=True):
    run_id: str
    fraction: float | None
    """How much of the run is done, where the run says so."""
    seconds: float
    device: str | None
    node: str | None
    command: list[str] = []
    clock: list[tuple[int, float]] = []
    """See `Record`."""
    output: str = ""
    """The end of what it has printed."""


class Running(NamedTuple):
    heartbeat: Heartbeat
    curves: pa.Table


HEARTBEATS = TypeAdapter(list[Heartbeat])
_last_read: WeakKeyDictionary[Files, dict[tuple[str, Entry], list[Running]]] = WeakKeyDictionary()
"""A progress bar looks far more often than a worker writes."""


def heartbeat_path(run_id: str, driver: str) -> str:
    """A pack's file goes by its first run."""
    return f"running/{run_id}.{driver}.parquet"


def write_heartbeats(files: Files, path: str, beats: Sequence[tuple[Heartbeat, Sequence[Point]]]) -> None:
    table = pa.concat_tables([curve_table(beat.run_id, points) for beat, points in beats])
    table = table.replace_schema_metadata({"heartbeats": HEARTBEATS.dump_json([beat for beat, _ in beats])})
    files.write(path, parquet_bytes(table))


def alive(files: Files) -> dict[str, Entry]:
    """The files that are still being rewritten, by path, the latest last."""
    entries = sorted(files.list("running").items(), key=lambda item: item[1].modified)
    return {f"running/{name}": entry for name, entry in entries if files.age(entry) <= ALIVE_SECONDS}


def read_running(files: Files, driver: str | None = None) -> dict[str, Running]:
    """The runs that are running now, by id: all, or one driver's."""
    wanted = [(path, entry) for path, entry in alive(files).items() if driver is None or driver in path]
    known = _last_read.get(files, {})
    found = files.each(lambda file: known.get(file) or _read(files, file[0]), wanted)
    _last_read[files] = dict(zip(wanted, found, strict=True))
    return {live.heartbeat.run_id: live for pack in found for live in pack}


def _read(files: Files, path: str) -> list[Running]:
    try:
        table = parquet_file(files.read(path)).read(use_threads=False)
    except (OSError, pa.ArrowInvalid):
        return []  # It ended after the listing.
    beats = HEARTBEATS.validate_json((table.schema.metadata or {}).get(b"heartbeats", b"[]"))
    table = table.replace_schema_metadata()
    return [Running(beat, table.filter(pc.equal(table["run_id"], beat.run_id))) for beat in beats]


def forget_ended(files: Files, is_done: Callable[[str], bool]) -> None:
    """Remove what killed workers left behind."""
    for name in files.list("running"):
        if is_done(name.partition(".")[0]):
            files.delete(f"running/{name}")

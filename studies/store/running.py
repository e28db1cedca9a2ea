"""Signs of life: each running attempt keeps rewriting one file, which holds its curves so far."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa
from pydantic import BaseModel

from studies.store.files import Files, parquet_bytes, parquet_file
from studies.store.records import Point, curve_table

ALIVE_SECONDS = 30.0
"""An attempt that has been silent for longer counts as lost."""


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


def heartbeat_path(run_id: str, driver: str) -> str:
    return f"running/{run_id}.{driver}.parquet"


def write_heartbeat(files: Files, driver: str, heartbeat: Heartbeat, points: Sequence[Point]) -> None:
    table = curve_table(heartbeat.run_id, points)
    table = table.replace_schema_metadata({"heartbeat": heartbeat.model_dump_json()})
    files.write(heartbeat_path(heartbeat.run_id, driver), parquet_bytes(table))


def read_running(files: Files, driver: str | None = None) -> dict[str, Running]:
    """The runs that are running now, by id: all, or one driver's."""
    running = {}
    for name, entry in sorted(files.list("running").items(), key=lambda item: item[1].modified):
        if files.age(entry) > ALIVE_SECONDS or (driver and driver not in name):
            continue
        try:
            table = parquet_file(files.read(f"running/{name}")).read(use_threads=False)
        except (OSError, pa.ArrowInvalid):
            continue  # It ended after the listing.
        heartbeat = Heartbeat.model_validate_json(table.schema.metadata[b"heartbeat"])
        running[heartbeat.run_id] = Running(heartbeat, table.replace_schema_metadata())
    return running


def forget_ended(files: Files, is_done: Callable[[str], bool]) -> None:
    """Remove what killed workers left behind."""
    for name in files.list("running"):
        if is_done(name.partition(".")[0]):
            files.delete(f"running/{name}")

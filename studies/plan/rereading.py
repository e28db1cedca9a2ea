"""Applies a study's `read` patterns, and its choice of metrics, to runs that were stored under others.

A result never changes. So the run is stored once more under another id, with the same files and new metrics.
"""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from core.workload import Stage
from studies.logs.judging import judge
from studies.logs.logbook import Logbook
from studies.logs.output import RESUMED, OutputReader, last_lines
from studies.logs.patterns import compiled
from studies.store import divergence, records
from studies.store.records import OUTPUT, UNREPORTED, Record
from studies.store.store import Store

CHUNK_BYTES = 1 << 20
NO_OUTCOME: dict[str, Any] = {"error": None, "metrics": {}, "values": {}, "not_finite": []}


def is_outdated(record: Record, stage: Stage, decisive: Sequence[str]) -> bool:
    """Whether the study would make something else of this run than its record says."""
    is_unreported = (record.error or "").startswith(UNREPORTED)
    if record.status == "failed" and not is_unreported and not record.not_finite:
        return False
    if record.not_finite and not any(divergence.decides(name, decisive) for name in record.not_finite):
        return True
    return list(stage.read or ()) != record.read or (is_unreported and not stage.must_report)


def read_again(
    store: Store, record: Record, stage: Stage, decisive: Sequence[str], run_id: str, recipe: str
) -> Record:
    disk, logbook = store.disk, Logbook(stage.stop)
    with tempfile.TemporaryDirectory(prefix="ablata-") as folder:
        output = Path(folder, OUTPUT)
        records.copy_output(disk, record, output)
        _read(output, stage, logbook)
        end = last_lines(output)
    values = record.metrics | record.values | dict.fromkeys(record.not_finite, math.nan)
    values = {name: value for name, value in values.items() if name not in record.read_names}
    points = [point for point in records.read_points(disk, record) if point[1] not in record.read_names]
    curves = {name for _, name, _ in points}
    names = [name for name in logbook.from_patterns() if name not in values and name not in curves]
    points += [point for point in logbook.points() if point[1] in names]
    read = {name: value for name, value in logbook.results().items() if name in names}
    judgement = judge(values | read, decisive, end if stage.must_report else None)

    fields = {"run_id": run_id, "recipe": recipe, "read": list(stage.read or ()), "read_names": names}
    if record.has_ended:
        outcome = NO_OUTCOME | judgement.fields
    else:
        outcome = {"values": judgement.numbers, "offsets": record.offsets | logbook.offsets()}
    return records.copy_record(disk, record, disk, record.model_copy(update=fields | outcome), sorted(points))


def _read(output: Path, stage: Stage, logbook: Logbook) -> None:
    patterns = compiled(stage.read or ())
    reader = OutputReader(patterns, settings=None)
    with output.open("rb") as stream:
        while patterns and (chunk := stream.read(CHUNK_BYTES)):
            # To the end of the next line too, so that no mark is cut in two.
            chunk += stream.readline(CHUNK_BYTES)
            for number, part in enumerate(chunk.split(RESUMED.lstrip())):
                if number:
                    logbook.add_all(reader.feed(b"", is_last=True))
                    logbook.go_on_from_a_checkpoint()
                    reader = OutputReader(patterns, settings=None)
                logbook.add_all(reader.feed(part))
    logbook.add_all(reader.feed(b"", is_last=True))

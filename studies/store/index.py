"""The attempts that have ended, read from compacted segments where there are any.

A query over 10,000 small files takes seconds, so the driver copies markers, metrics and curves into
`compacted/STAMP.{results,curves}.parquet`. Markers stay the truth: a segment's row counts only while its
marker is there, and segments may be deleted at any time.
"""

import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from studies.store.files import DamagedFileError, Files, parquet_bytes, parquet_file, stamp
from studies.store.records import CURVES, Record, preferred, read_curves, read_marker, read_metrics

log = logging.getLogger(__name__)

MOST_SEGMENTS = 16
NAMES = ("run_id", "metric")
LABEL = pa.dictionary(pa.int32(), pa.string())
# Ten million points repeat a few thousand names.
COMPACT_CURVES = pa.schema([field.with_type(LABEL) if field.name in NAMES else field for field in CURVES])
SEGMENT = pa.schema(
    [
        ("marker", pa.string()),
        ("record", pa.string()),
        ("metrics", pa.list_(pa.string())),
        ("values", pa.list_(pa.float64())),
    ]
)


@dataclass(frozen=True)
class Result:
    record: Record
    metrics: dict[str, float]
    segment: str | None = None


class Index:
    """A snapshot of the results of some runs, or of all."""

    def __init__(self, files: Files, run_ids: Collection[str] | None = None) -> None:
        self.files = files
        self.damaged: dict[str, str] = {}
        """What is wrong with each attempt that can't be trusted, by its marker."""
        markers = {
            f"results/{name}": entry.size
            for name, entry in files.list("results").items()
            if run_ids is None or name[3:].partition(".")[0] in run_ids
        }
        names = sorted(files.list("compacted"))
        self.segments = [name.partition(".")[0] for name in names if name.endswith(".results.parquet")]
        found: dict[str, Result] = {}
        for segment in self.segments:
            self._read_segment(segment, markers, found)
        for marker in markers.keys() - found.keys():
            try:
                record = read_marker(files, marker)
                found[marker] = Result(record, read_metrics(files, record))
            except DamagedFileError as error:
                self._note_damage(marker, error)
        attempts = defaultdict(list)
        for result in found.values():
            attempts[result.record.run_id].append(result.record)
        self.results = {
            run_id: found[best.marker] for run_id, records in attempts.items() if (best := preferred(records))
        }

    def _read_segment(self, segment: str, markers: dict[str, int], found: dict[str, Result]) -> None:
        table = self._segment_table(segment, "results")
        if table is None:
            return
        table = table.filter(pc.is_in(table["marker"], pa.array(list(markers), pa.string())))
        for marker, text, names, values in zip(
            *(column.to_pylist() for column in table.columns), strict=True
        ):
            # A marker whose size has changed is read again, which shows the damage.
            if marker not in found and markers[marker] == len(text.encode()):
                metrics = dict(zip(names, values, strict=True))
                found[marker] = Result(Record.model_validate_json(text), metrics, segment)

    def _segment_table(self, segment: str, part: str) -> pa.Table | None:
        try:
            data = self.files.read(f"compacted/{segment}.{part}.parquet")
            return parquet_file(data, NAMES if part == "curves" else ()).read()
        except (OSError, pa.ArrowInvalid):
            # Damaged, or just merged by a driver. The runs' own files say the same.
            return None

    def _note_damage(self, marker: str, error: Exception | str) -> None:
        self.damaged[marker] = str(error)
        log.warning("a damaged result is left out, and `run` computes it again: %s", error)

    def check_sizes(self) -> None:
        """Drop the results with a file that is missing or cut short, without reading any."""
        present = self.files.list("runs") if self.results else {}
        for run_id, result in list(self.results.items()):
            for name, checksum in result.record.files.items():
                entry = present.get(f"{run_id}/{result.record.attempt}/{name}")
                if entry is None or entry.size != checksum.size:
                    self._note_damage(result.record.marker, f"{result.record.folder}/{name} is incomplete")
                    del self.results[run_id]
                    break

    def curves(self, results: Collection[Result] | None = None) -> pa.Table:
        by_segment = defaultdict(list)
        for result in self.results.values() if results is None else results:
            if "curves.parquet" in result.record.files:
                by_segment[result.segment].append(result.record)
        parts, loose = [], [CURVES.empty_table()]
        for segment, records in by_segment.items():
            table = self._segment_table(segment, "curves") if segment else None
            if table is not None:
                parts.append(_rows_of(table, {record.run_id for record in records}))
                continue
            for record in records:
                try:
                    loose.append(read_curves(self.files, record))
                except DamagedFileError as error:
                    self._note_damage(record.marker, error)
        parts.append(pa.concat_tables(loose).combine_chunks().cast(COMPACT_CURVES))
        return pa.concat_tables(parts)

    def compact(self, merge: bool = False) -> None:
        """Put the results that no segment holds into a new one. A merge needs the index of all runs."""
        results = [result for result in self.results.values() if merge or result.segment is None]
        curves = self.curves(results)
        results = [result for result in results if result.record.marker not in self.damaged]
        if results:
            columns = [
                [result.record.marker for result in results],
                [result.record.model_dump_json() for result in results],
                [list(result.metrics) for result in results],
                [list(result.metrics.values()) for result in results],
            ]
            name = f"compacted/{stamp()}"
            self.files.write(f"{name}.curves.parquet", parquet_bytes(curves))
            self.files.write(f"{name}.results.parquet", parquet_bytes(pa.table(columns, schema=SEGMENT)))
        for segment in self.segments if merge else ():
            for part in ("results", "curves"):
                self.files.delete(f"compacted/{segment}.{part}.parquet")


def _rows_of(curves: pa.Table, run_ids: set[str]) -> pa.Table:
    held = {run_id for chunk in curves["run_id"].chunks for run_id in chunk.dictionary.to_pylist()}
    return curves if held <= run_ids else curves.filter(pc.is_in(curves["run_id"], pa.array(run_ids)))

"""The attempts that have ended, read from compacted segments where there are any.

A query over 10,000 small files takes seconds, so the driver copies markers, metrics and curves into
`compacted/STAMP.{results,curves}.parquet`. Markers stay the truth: a segment's row counts only while its
marker is there, and segments may be deleted at any time.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import compress

import pyarrow as pa
import pyarrow.compute as pc

from studies.store.files import DamagedFileError, Files, parquet_bytes, parquet_file, stamp
from studies.store.records import CURVES, Record, preferred, read_curves, read_marker, with_metrics

log = logging.getLogger(__name__)

MOST_SEGMENTS = 16
NAMES = ("run_id", "metric")
LABEL = pa.dictionary(pa.int32(), pa.string())
# Ten million points repeat a few thousand names.
COMPACT_CURVES = pa.schema([field.with_type(LABEL) if field.name in NAMES else field for field in CURVES])
STATES = pa.schema(
    [(name, pa.string()) for name in ("run_id", "status", "error", "device", "node", "versions")]
).append(pa.field("seconds", pa.float64()))
# Beside each marker's text stand the fields that SQL shows, so that a query parses no marker.
SEGMENT = pa.schema(
    [
        *STATES,
        ("marker", pa.string()),
        ("record", pa.string()),
        ("metrics", pa.list_(pa.string())),
        ("values", pa.list_(pa.float64())),
    ]
)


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
        parts = [self._take_from_segment(segment, markers) for segment in self.segments]
        loose = []
        for marker in markers:
            try:
                loose.append(with_metrics(files, read_marker(files, marker)))
            except DamagedFileError as error:
                self._note_damage(marker, error)
        self.table = _one_for_each_run(pa.concat_tables([*parts, _in_segment(_table_of(loose), None)]))
        """The snapshot as `SEGMENT` rows, each with its `segment`. Changes to `results` don't reach it."""

    @cached_property
    def results(self) -> dict[str, Record]:
        return {record.run_id: record for record in _records_of(self.table)}

    def _take_from_segment(self, segment: str, markers: dict[str, int]) -> pa.Table:
        """The segment's rows for some of `markers`, which are removed from there."""
        table = self._segment_table(segment, "results")
        if table is None or table.schema.names != SEGMENT.names:
            table = SEGMENT.empty_table()
        names, sizes = table["marker"].to_pylist(), pc.binary_length(table["record"]).to_pylist()
        # A marker whose size has changed is read again, which shows the damage.
        sound = [markers.get(name) == size for name, size in zip(names, sizes, strict=True)]
        for name in compress(names, sound):
            del markers[name]
        return _in_segment(table.filter(pa.array(sound, pa.bool_())).cast(SEGMENT), segment)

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
        present = self.files.list("runs", any_name=True) if self.results else {}
        for run_id, result in list(self.results.items()):
            for name, checksum in result.files.items():
                entry = present.get(f"{run_id}/{result.attempt}/{name}")
                if entry is None or entry.size != checksum.size:
                    self._note_damage(result.marker, f"{result.folder}/{name} is incomplete")
                    del self.results[run_id]
                    break

    def curves(self, rows: pa.Table) -> pa.Table:
        """The curves of some rows of `table`."""
        parts, loose = [], [CURVES.empty_table()]
        for segment in rows["segment"].unique().to_pylist():
            own = rows.filter(pc.is_in(rows["segment"], pa.array([segment], pa.string())))
            table = self._segment_table(segment, "curves") if segment else None
            if table is not None:
                parts.append(_rows_of(table, own["run_id"].combine_chunks()))
                continue
            for result in _records_of(own):
                try:
                    loose.append(read_curves(self.files, result))
                except DamagedFileError as error:
                    self._note_damage(result.marker, error)
        parts.append(pa.concat_tables(loose).combine_chunks().cast(COMPACT_CURVES))
        return pa.concat_tables(parts)

    def compact(self, merge: bool = False) -> None:
        """Put the results that no segment holds into a new one. A merge needs the index of all runs."""
        held = dict(zip(self.table["marker"].to_pylist(), self.table["segment"].to_pylist(), strict=True))
        results = [result for result in self.results.values() if merge or held.get(result.marker) is None]
        segments = pa.array([held.get(result.marker) for result in results], pa.string())
        curves = self.curves(_table_of(results).append_column("segment", segments))
        results = [result for result in results if result.marker not in self.damaged]
        if results:
            name = f"compacted/{stamp()}"
            self.files.write(f"{name}.curves.parquet", parquet_bytes(curves))
            self.files.write(f"{name}.results.parquet", parquet_bytes(_table_of(results)))
        for segment in self.segments if merge else ():
            for part in ("results", "curves"):
                self.files.delete(f"compacted/{segment}.{part}.parquet")


def _table_of(results: Sequence[Record]) -> pa.Table:
    rows = [
        {name: getattr(result, name) for name in (*STATES.names, "marker")}
        | {"versions": json.dumps(result.versions), "record": result.text}
        | {"metrics": list(result.metrics), "values": list(result.metrics.values())}
        for result in results
    ]
    return pa.Table.from_pylist(rows, SEGMENT)


def _records_of(table: pa.Table) -> Iterator[Record]:
    columns = (table[name].to_pylist() for name in ("record", "metrics", "values"))
    for text, names, values in zip(*columns, strict=True):
        metrics = dict(zip(names, values, strict=True))
        yield Record.model_validate_json(text).model_copy(update={"metrics": metrics})


def _in_segment(table: pa.Table, segment: str | None) -> pa.Table:
    return table.append_column("segment", pa.repeat(pa.scalar(segment, pa.string()), len(table)))


def _one_for_each_run(table: pa.Table) -> pa.Table:
    counts = pc.value_counts(table["run_id"])
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    attempts = defaultdict(list)
    for result in _records_of(table.filter(pc.is_in(table["run_id"], repeated))):
        attempts[result.run_id].append(result)
    beaten = [one.marker for each in attempts.values() for one in each if one is not preferred(each)]
    return table.filter(pc.invert(pc.is_in(table["marker"], pa.array(beaten, pa.string()))))


def _rows_of(curves: pa.Table, run_ids: pa.Array) -> pa.Table:
    held = pa.chunked_array([chunk.dictionary for chunk in curves["run_id"].chunks], pa.string())
    if pc.all(pc.is_in(held, run_ids), min_count=0).as_py():
        return curves
    return curves.filter(pc.is_in(curves["run_id"], run_ids))

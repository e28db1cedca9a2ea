"""The attempts that have ended, read from compacted segments where there are any.

A query over 10,000 small files takes seconds, so the driver copies markers, metrics and curves into
`compacted/STAMP.{results,curves}.parquet`. Markers stay the truth: a segment's row counts only while its
marker is there, and segments may be deleted at any time. The driver merges them while others read.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import compress

import pyarrow as pa
import pyarrow.compute as pc

from studies.store.files import DamagedFileError, Files, parquet_bytes, parquet_file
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
        self.segments: list[str] = []
        parts = self._take_from_segments(markers)
        loose = [result for result in files.each(self._read_loose, [*markers]) if result is not None]
        self.table = _one_for_each_run(pa.concat_tables([*parts, _in_segment(_table_of(loose), None)]))
        """The snapshot as `SEGMENT` rows, each with its `segment`. Changes to `results` don't reach it."""

    @cached_property
    def results(self) -> dict[str, Record]:
        return {record.run_id: record for record in _records_of(self.table)}

    @cached_property
    def _held(self) -> dict[str, str | None]:
        """The segment that holds a result, by its marker."""
        return dict(zip(self.table["marker"].to_pylist(), self.table["segment"].to_pylist(), strict=True))

    def _read_loose(self, marker: str) -> Record | None:
        try:
            return with_metrics(self.files, read_marker(self.files, marker))
        except DamagedFileError as error:
            self._note_damage(marker, error)
            return None

    def _listed_segments(self) -> list[str]:
        names = sorted(self.files.list("compacted"))
        return [name.partition(".")[0] for name in names if name.endswith(".results.parquet")]

    def _take_from_segments(self, markers: dict[str, int]) -> list[pa.Table]:
        """Where one has just been merged away, the one that replaced it is read too."""
        new = [segment for segment in self._listed_segments() if segment not in self.segments]
        self.segments += new
        tables = self.files.each(lambda segment: self._segment_table(segment, "results"), new)
        parts = [self._take(segment, table, markers) for segment, table in zip(new, tables, strict=True)]
        return parts + (self._take_from_segments(markers) if any(t is None for t in tables) else [])

    def _take(self, segment: str, table: pa.Table | None, markers: dict[str, int]) -> pa.Table:
        """The segment's rows for some of `markers`, which are removed from there."""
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
                # A listing on NFS may be a minute old, so a file that it lacks is asked for by name.
                if (entry.size if entry else self.files.size(f"{result.folder}/{name}")) != checksum.size:
                    self._note_damage(result.marker, f"{result.folder}/{name} is incomplete")
                    del self.results[run_id]
                    break

    def curves(self, rows: pa.Table) -> pa.Table:
        """The curves of some rows of `table`."""
        segments = rows["segment"].unique().to_pylist()
        tables = self.files.each(lambda segment: segment and self._segment_table(segment, "curves"), segments)
        parts, loose = [], list[Record]()
        for segment, table in zip(segments, tables, strict=True):
            own = rows.filter(pc.is_in(rows["segment"], pa.array([segment], pa.string())))
            if table is not None:
                parts.append(_rows_of(table, own["run_id"].combine_chunks()))
            elif segment is not None and segment not in self._listed_segments():
                merged = Index(self.files, set(own["run_id"].to_pylist()))
                parts.append(merged.curves(merged.table))
                self.damaged |= merged.damaged
            else:
                loose += _records_of(own)
        read = [CURVES.empty_table(), *self.files.each(self._loose_curves, loose)]
        return pa.concat_tables([*parts, pa.concat_tables(read).combine_chunks().cast(COMPACT_CURVES)])

    def _loose_curves(self, result: Record) -> pa.Table:
        try:
            return read_curves(self.files, result)
        except DamagedFileError as error:
            self._note_damage(result.marker, error)
            return CURVES.empty_table()

    def loose(self) -> list[Record]:
        """The results that no segment holds. Another thread may be adding to `results`."""
        return [
            result
            for result in self.results.copy().values()
            if self._held.get(result.marker) is None and result.marker not in self.damaged
        ]

    def write_segment(self, results: Sequence[Record]) -> str | None:
        """Gives its name, unless there is nothing sound to put in it."""
        segments = pa.array([self._held.get(result.marker) for result in results], pa.string())
        curves = self.curves(_table_of(results).append_column("segment", segments))
        if not (results := [result for result in results if result.marker not in self.damaged]):
            return None
        segment = self.files.stamp()
        self.files.write(f"compacted/{segment}.curves.parquet", parquet_bytes(curves))
        self.files.write(f"compacted/{segment}.results.parquet", parquet_bytes(_table_of(results)))
        self.segments.append(segment)
        self._held.update(dict.fromkeys((result.marker for result in results), segment))
        return segment

    def merge(self, segments: Collection[str | None]) -> str | None:
        """Replace them with one. None stands for the loose results. Needs the index of all runs."""
        segments = set(segments)
        held = [
            result for result in self.results.copy().values() if self._held.get(result.marker) in segments
        ]
        merged = self.write_segment(held)
        for segment in filter(None, segments):
            for part in ("results", "curves"):
                self.files.delete(f"compacted/{segment}.{part}.parquet")
        self.segments = [segment for segment in self.segments if segment not in segments]
        return merged

    def compact(self, merge: bool = False) -> None:
        """Put the loose results into a new segment; with `merge`, all results."""
        if merge:
            self.merge([None, *self.segments])
        else:
            self.write_segment(self.loose())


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

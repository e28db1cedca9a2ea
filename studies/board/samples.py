"""What a run saved for people to look at: its own event files, sample predictions, and embeddings."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.projector import ProjectorConfig
from tensorboard.plugins.text.summary_v2 import text_pb

from studies.analysis import escaping, formats
from studies.analysis.text import as_text
from studies.board import events
from studies.logs.events import EventFile
from studies.store.files import DamagedFileError, Files, parquet_file
from studies.store.records import SAVED, Record, read_file

log = logging.getLogger(__name__)

MOST_SAMPLES = 200
CARD_WIDTH = 110
"""In characters, on a laptop."""
LARGEST_EVENT_FILE = 500 * 2**20
MIRRORED = ("scalars", "hparams")
"""The plugins that get their data from the store's curves and settings."""


def copy_events(files: Files, record: Record, folder: Path) -> None:
    """Images, histograms, text and the like. Several folders of them become as many runs."""
    paths = [PurePosixPath(name) for name in record.saved_files if "tfevents" in PurePosixPath(name).name]
    parents = {path.parent for path in paths}
    for path in paths:
        name = f"{SAVED}{path}"
        if record.files[name].size > LARGEST_EVENT_FILE:
            log.warning("%s/%s is left out, as it has over 500 MB", record.folder, name)
            continue
        with tempfile.NamedTemporaryFile() as copy:
            try:
                files.verify(f"{record.folder}/{name}", record.files[name], copy)
            except DamagedFileError as error:
                log.warning("an event file is left out: %s", error)
                continue
            copy.flush()
            is_clear = [parent.name for parent in parents].count(path.parent.name) == 1
            own = events.folder_name(path.parent.name if is_clear else str(path.parent))
            events.append(folder / own if len(parents) > 1 else folder, _not_mirrored(copy.name))


def _not_mirrored(path: str) -> Iterator[bytes]:
    plugins: dict[str, str] = {}
    for record in EventFile(path).records():
        try:
            event = Event.FromString(record)
        except DecodeError:
            continue
        for value in list(event.summary.value):
            # Only a tag's first event need say what it is.
            plugin = plugins.setdefault(value.tag, value.metadata.plugin_data.plugin_name)
            if value.HasField("simple_value") or plugin in MIRRORED:
                event.summary.value.remove(value)
        if event.summary.value or event.graph_def:
            yield event.SerializeToString()


def write(files: Files, record: Record, folder: Path) -> bool:
    """Whether the run has samples or embeddings."""
    names = WRITERS.keys() & record.saved_files
    for name in names:
        try:
            if len(rows := parquet_file(read_file(files, record, SAVED + name)).read()):
                WRITERS[name](rows, folder, record.run_id)
        except (ValueError, TypeError, DamagedFileError) as error:  # A function may have saved anything.
            log.warning("%s of run %s is left out: %s", name, record.run_id, error)
    return bool(names)


def _predictions(rows: pa.Table, folder: Path, run_id: str) -> None:
    """As a block of code, which is no Markdown. In a table, TensorBoard breaks words to fit its card."""
    lines = as_text(formats.plain_sheet(rows[:MOST_SAMPLES]), CARD_WIDTH).splitlines()
    events.append(
        folder,
        [events.summary(text_pb("samples", "\n".join(f"    {line}" for line in lines)).SerializeToString())],
    )


def _embeddings(rows: pa.Table, folder: Path, run_id: str) -> None:
    """Named by the run, since the Projector keeps the vectors of a name for good."""
    if not {"label", "vector"} <= set(rows.column_names):
        return
    folder.mkdir(parents=True, exist_ok=True)
    name = f"embeddings-{run_id[:8]}"
    np.savetxt(folder / f"{name}.tsv", rows["vector"].to_pylist(), fmt="%.5g", delimiter="\t")
    labels = (escaping.terminal(str(label)).strip() or "?" for label in rows["label"].to_pylist())
    (folder / f"{name}.labels.tsv").write_text("\n".join(labels) + "\n", encoding="utf-8")
    config = ProjectorConfig()
    config.embeddings.add(tensor_name=name, tensor_path=f"{name}.tsv", metadata_path=f"{name}.labels.tsv")
    (folder / "projector_config.pbtxt").write_text(text_format.MessageToString(config))


WRITERS = {"samples.parquet": _predictions, "embeddings.parquet": _embeddings}

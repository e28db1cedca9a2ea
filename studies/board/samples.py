"""What a finished run saved for people to look at: sample predictions, and embeddings."""

import logging
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from google.protobuf import text_format
from tensorboard.plugins.projector import ProjectorConfig
from tensorboard.plugins.text.summary_v2 import text_pb

from studies.analysis import escaping
from studies.board import events
from studies.store.store import Store

log = logging.getLogger(__name__)

MOST_SAMPLES = 200
MARKUP = re.compile(r"[\\`*_\[\]|<>&#]|^[-+](?= )|(?<=\d)\.(?= )")


def write(store: Store, run_id: str, folder: Path) -> None:
    for name in WRITERS.keys() & store.files(run_id):
        path = store.fetch(run_id) / name
        try:
            if len(rows := pq.read_table(path)):
                WRITERS[name](rows, folder)
        except (ValueError, TypeError) as error:  # A user's function may have saved anything.
            log.warning("%s of run %s is left out: %s", name, run_id, error)


def _predictions(rows: pa.Table, folder: Path) -> None:
    """TensorBoard shows a matrix of strings as a table, and reads each cell as Markdown."""
    header = [f"**{_plain(name)}**" for name in rows.column_names]
    cells = [[_plain(value) for value in row.values()] for row in rows[:MOST_SAMPLES].to_pylist()]
    events.append(folder, [events.summary(text_pb("samples", np.array([header, *cells])))])


def _plain(value: object) -> str:
    text = "" if value is None else escaping.terminal(str(value))
    return MARKUP.sub(lambda match: f"&#{ord(match[0])};", text)


def _embeddings(rows: pa.Table, folder: Path) -> None:
    if not {"label", "vector"} <= set(rows.column_names):
        return
    folder.mkdir(parents=True, exist_ok=True)
    np.savetxt(folder / "vectors.tsv", rows["vector"].to_pylist(), fmt="%.5g", delimiter="\t")
    labels = (escaping.terminal(str(label)).strip() or "?" for label in rows["label"].to_pylist())
    (folder / "labels.tsv").write_text("\n".join(labels) + "\n", encoding="utf-8")
    config = ProjectorConfig()
    config.embeddings.add(tensor_name="embeddings", tensor_path="vectors.tsv", metadata_path="labels.tsv")
    (folder / "projector_config.pbtxt").write_text(text_format.MessageToString(config))


WRITERS = {"samples.parquet": _predictions, "embeddings.parquet": _embeddings}

"""What a run leaves for TensorBoard: a few predictions as text, and embeddings of validation sequences."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import CLASSES, COMPLEXITY, GRAMMAR_CLASSES
from core.sequences.evaluation import fixed_draws
from core.sequences.heads import Guess
from core.sequences.model import SequenceModel
from core.sequences.settings import TaskName
from core.sequences.tasks.classification import THRESHOLD
from core.sequences.tasks.table import TASKS

SAMPLES = 4
EMBEDDINGS = 1000
SHOWN: tuple[TaskName, ...] = ("unmasking", "continuation", "classification", "complexity", "nspp")


def write_previews(model: SequenceModel, items: Batch, folder: Path) -> None:
    if len(examples := items.full_length()[:SAMPLES]):
        rows = [row for task in SHOWN if task in model.tasks for row in _samples(model, task, examples)]
        if rows:
            pq.write_table(pa.Table.from_pylist(rows), folder / "samples.parquet")
    pq.write_table(_embeddings(model, items[:EMBEDDINGS]), folder / "embeddings.parquet")


def _samples(model: SequenceModel, task: TaskName, examples: Batch) -> Iterator[dict[str, str]]:
    with fixed_draws(task):
        question = TASKS[task].pose(examples)
    answer = model.answer(task, question.view)
    for row, (terms, hidden) in enumerate(zip(question.terms, question.hidden, strict=True)):
        if isinstance(answer, Guess):
            true, predicted = _listed(terms[hidden].tolist()), _listed(answer.value[row, hidden].tolist())
        else:
            true, predicted = _described(task, question.target[row]), _described(task, answer[row])
        shown = _listed("?" if gap else term for term, gap in zip(terms.tolist(), hidden, strict=True))
        yield {"task": task, "sequence": shown, "true": true, "predicted": predicted}


def _described(task: TaskName, values: torch.Tensor) -> str:
    if task == "classification":
        return _listed(name for name, value in zip(CLASSES, values, strict=True) if value > THRESHOLD)
    if task == "complexity":
        return _listed(f"{name} {value:.1f}" for name, value in zip(COMPLEXITY, values, strict=True))
    return "belongs" if values else "foreign"


def _listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


@torch.no_grad()
def _embeddings(model: SequenceModel, items: Batch) -> pa.Table:
    """The mean of each sequence's states, labelled with its grammar classes."""
    chunks = model.chunks(Question.about(items, items.labels).view)
    means = torch.cat([model.encoder(chunk).states.sum(1) / chunk.lengths[:, None] for chunk in chunks])
    labels = [
        "+".join(name for name, label in zip(GRAMMAR_CLASSES, row, strict=False) if label == 1)
        for row in items.labels.tolist()
    ]
    return pa.table({"label": labels, "vector": pa.array(list(means.cpu().numpy()), pa.list_(pa.float32()))})

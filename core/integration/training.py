"""The training stage: fit an integrator to a corpus, then decode and verify its answers on every split."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from torch import Tensor

from core.errors import InputError
from core.integration.batches import Pairs
from core.integration.columns import load_pairs
from core.integration.corpus.settings import DATA_STAGE
from core.integration.corpus.splits import load_split, split_names
from core.integration.encodings.table import ENCODINGS
from core.integration.expressions.printer import to_text
from core.integration.expressions.tree import Token, write_tokens
from core.integration.loss import batch_loss, mean_loss
from core.integration.model import Integrator
from core.integration.scoring import Answer, Question, as_tree, score
from core.integration.settings import MAX_LENGTH, Blueprint, StageSettings
from core.training.loop import fit
from core.training.randomness import initialise
from core.workload import Metrics, Run, Steps

SAMPLES_OF_EACH_KIND = 4


def train_stage(config: Mapping[str, Any], run: Run) -> Steps:
    settings = StageSettings.model_validate(config)
    corpus = run.inputs[DATA_STAGE]
    encoding = ENCODINGS[settings.encoding]
    train, valid = (
        load_pairs(corpus, split, encoding, run.device, settings.targets) for split in ("train", "valid")
    )
    model = build_model(settings, [train, valid], run.seed).to(run.device)
    model.save_blueprint(run.dir)

    def loss(rows: Tensor, bucket: Hashable) -> dict[str, Tensor]:
        return batch_loss(model, train, rows, bucket, settings.train.label_smoothing)

    def validate() -> Metrics:
        return {f"valid/{name}": value for name, value in mean_loss(model, valid).items()}

    buckets = None if run.device == "cpu" else train.buckets
    metrics = yield from fit(
        run,
        model,
        loss,
        validate,
        examples=len(train),
        optim=settings.optim,
        train=settings.train,
        buckets=buckets,
    )
    return metrics | (yield from _score_splits(model.eval(), corpus, run.dir))


def build_model(settings: StageSettings, splits: Sequence[Pairs], seed: int) -> Integrator:
    """A fresh model, with the paper's length of 80 unless the pairs need more."""
    longest = max(side.longest for pairs in splits for side in (pairs.integrands, pairs.antiderivatives))
    if longest > MAX_LENGTH:
        raise InputError(f"an expression of the corpus takes {longest} tokens, and the limit is {MAX_LENGTH}")
    blueprint = Blueprint(**settings.model_dump(include=set(Blueprint.model_fields)))
    model = Integrator(blueprint.model_copy(update={"length": max(blueprint.length, longest)}))
    initialise(model, seed)
    return model


def _score_splits(model: Integrator, corpus: Path, folder: Path) -> Steps:
    metrics: Metrics = {}
    samples = []
    for split in split_names(corpus):
        limit = model.blueprint.decode.train_items if split == "train" else None
        questions = [Question.stored(*pair) for pair in load_split(corpus, split, limit)]
        hits, answers = score(model, questions)
        metrics |= {f"{split}/{name}": sum(marks) / len(marks) for name, marks in hits.items()}
        if split == "valid":
            samples = _samples(questions, answers)
        yield
    pq.write_table(pa.Table.from_pylist(samples), folder / "samples.parquet")
    return metrics


def _samples(questions: Sequence[Question], answers: Sequence[Answer]) -> list[dict[str, str]]:
    """The first few hits and the first few misses."""
    both = list(zip(questions, answers, strict=True))
    hits = [(question, answer) for question, answer in both if answer.verified is not None]
    misses = [(question, answer) for question, answer in both if answer.verified is None]
    return [
        {
            "integrand": question.text,
            "reference": _text(question.reference),
            "prediction": _text(answer.likeliest) if answer.verified is None else to_text(answer.verified),
            "verified": "no" if answer.verified is None else "yes",
        }
        for question, answer in hits[:SAMPLES_OF_EACH_KIND] + misses[:SAMPLES_OF_EACH_KIND]
    ]


def _text(tokens: Sequence[Token]) -> str:
    tree = as_tree(tokens)
    return f"malformed: {write_tokens(tokens)}" if tree is None else to_text(tree)

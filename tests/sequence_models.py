"""Small sequence data and tiny trained models, made once for all the tests that use them."""

import gzip
import random
import tempfile
from functools import cache
from pathlib import Path

import torch

from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import Sequences
from core.sequences.settings import TASK_NAMES
from core.sequences.workload import WORKLOAD
from tests.fakes import run_stages

TINY = {
    "data": {"size": 2500},
    "model": {"layers": 1, "heads": 2, "width": 16, "ff": 16, "head_cap": 16},
    "train": {"steps": 3, "batch": 16},
    "evaluation": {"items": 100, "loss_items": 10, "pool": 20},
}
BEYOND = {
    "features": ["neighbours", "differences", "repeats", "residues"],
    "positions": "learned",
    "term_head": "residual",
    "sequence_head": "pooled",
    "exact": True,
    "ratios": True,
    "lookup": "per_term",
    "dropout": 0,
}


def batch_of(*lists):
    return Batch.of(Sequences.from_lists(lists))


def view_of(*lists):
    """None is a hidden term."""
    batch = batch_of(*([term or 0 for term in terms] for terms in lists))
    hidden = torch.tensor([[term is None for term in terms] + [False] * (50 - len(terms)) for terms in lists])
    return Question.hiding(batch, hidden).view


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="ablata-tests-")


@cache
def oeis_file():
    """Random walks in the format of `stripped`, each with its partial sums as another entry."""
    rng, lines = random.Random(0), []
    for _ in range(150):
        terms = [rng.randrange(1000) for _ in range(70)]
        for row in terms, [sum(terms[: end + 1]) for end in range(70)]:
            lines.append(f"A{len(lines) + 1:06} ,{','.join(map(str, row))},\n")
    for length in [*range(10, 50)] * 2:
        lines.append(f"A{len(lines) + 1:06} ,{','.join(map(str, rng.sample(range(1000), length)))},\n")
    path = Path(_scratch().name) / "stripped.gz"
    path.write_bytes(gzip.compress("".join(lines).encode()))
    return path


@cache
def trained():
    """The folder and the metrics by stage of one arm: the paper's model, fine-tuned on all eight tasks."""
    config = TINY | {
        "data": TINY["data"] | {"oeis": str(oeis_file()), "oeis_short": True},
        "finetune": {"tasks": list(TASK_NAMES), "train": {"steps": 2, "batch": 8}},
    }
    folder = Path(_scratch().name) / "arm"
    return folder, run_stages(WORKLOAD, config, folder), config


def data_folder():
    return trained()[0] / "data"


def model_folders():
    return {path.parent.name: path.parent for path in trained()[0].glob("*/config.json")}

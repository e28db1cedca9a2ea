"""Tiny integrators: untrained ones, and one that has learned a handful of pairs by heart."""

from core.integration.corpus.splits import Row, write_splits
from core.integration.model import Integrator
from core.integration.settings import Blueprint
from core.integration.training import train_stage
from core.training.randomness import initialise
from tests.fakes import FakeRun, finish

PAIRS = [
    ("* 2 x", "^ x 2"),
    ("+ * 3 ^ x 2 * 2 x", "+ ^ x 3 ^ x 2"),
    ("-17", "* -17 x"),
    ("+ * 12 ^ x 3 5", "+ * 3 ^ x 4 * 5 x"),
]
TINY = {"layers": 1, "width": 32, "ff": 32, "heads": 2, "dropout": 0.0}


def untrained(encoding, length=16, seed=0, **model):
    integrator = Integrator(Blueprint(encoding=encoding, length=length, model=TINY | model))
    initialise(integrator, seed)
    return integrator.eval()


def write_corpus(folder, **splits):
    splits = {"train": PAIRS, "valid": PAIRS, "test": PAIRS} | splits
    write_splits(folder, {name: [Row(*pair, "test") for pair in pairs] for name, pairs in splits.items()})
    return folder


def train(folder, encoding="digits", steps=60, splits=None, **config):
    """The run and its metrics."""
    run = FakeRun(folder / "train", inputs={"data": write_corpus(folder / "data", **(splits or {}))})
    config = {
        "encoding": encoding,
        "model": TINY,
        "optim": {"lr": 0.01, "schedule": "cosine", "warmup": 5},
        "train": {"steps": steps, "batch": 4, "eval_every": 20},
    } | config
    return run, finish(train_stage(config, run))

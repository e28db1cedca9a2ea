import math
from dataclasses import replace

import pytest
import torch

from benchmarks.plain_training import PlainTrainer
from benchmarks.problems import PROBLEMS
from benchmarks.works import WORKS
from core.training.order import DataOrder

SMALL_DATA = {"sequences": {"size": 500}, "integrator": {"train": 64, "valid": 8, "test": 1}}


@pytest.fixture(scope="module", params=list(WORKS))
def small(request, tmp_path_factory):
    work = WORKS[request.param]
    work = replace(work, config=work.config | {"data": SMALL_DATA[request.param]})
    corpus = tmp_path_factory.mktemp("corpus") / "data"
    work.build_corpus(corpus, threads=1)
    stage = work.stage("train", arm=0, steps=2)
    model = stage.config["model"] | {"width": 16, "ff": 32, "layers": 1}
    train = stage.config["train"] | {"batch": 8}
    return work.workload, replace(stage, config={**stage.config, "model": model, "train": train}), corpus


@pytest.mark.parametrize("padding", ["paper", "longest", "eights"])
def test_a_baseline_has_the_same_loss_as_ablata(small, padding):
    workload, stage, corpus = small
    losses = []
    for way in ("none", padding):
        problem = PROBLEMS[workload](stage.config, corpus, 1, "cpu", way)
        problem.model.eval()
        torch.manual_seed(0)
        batch = DataOrder(problem.examples, 8, 1, torch.device("cpu"), problem.buckets).at(0)
        losses.append([problem.loss(*batch)["loss"].item(), problem.valid_loss()])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


@pytest.mark.parametrize("contender", ["stock", "best"])
def test_a_baseline_trains_every_weight(small, contender):
    trainer = PlainTrainer(*small, 0, "cpu", contender)
    before = [weight.clone() for weight in trainer.problem.model.parameters()]
    for step in range(2):
        trainer.step(step)
    assert not any(map(torch.equal, before, trainer.problem.model.parameters()))
    assert math.isfinite(trainer.valid_loss())

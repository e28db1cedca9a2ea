import copy

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from core.layers.linear import Linear
from core.training.checkpoint import TRAINING_STATE, WEIGHTS
from core.training.curves import DivergedError
from core.training.graphs import Graphs
from core.training.loop import fit
from core.training.order import DataOrder
from core.training.settings import OptimSettings, TrainSettings
from tests.core.training.toy import (
    DEVICES,
    Paused,
    PausingRun,
    assert_same_weights,
    needs_gpu,
    toy,
    toy_model,
)
from tests.fakes import FakeRun, finish


@pytest.mark.parametrize("device", DEVICES)
def test_it_learns_logs_and_leaves_frozen_weights_alone(tmp_path, device):
    run = FakeRun(tmp_path, device=device)
    metrics = finish(toy(run, steps=60, eval_every=25, log_every=20))
    assert [step for step, name, _ in run.points if name == "valid/loss"] == [25, 50, 60]
    assert [step for step, name, _ in run.points if name == "train/loss"] == [20, 25, 40, 50, 60]
    assert metrics == {"valid/loss": run.points[-1][2]}
    assert metrics["valid/loss"] < 0.3
    assert {path.name for path in tmp_path.iterdir()} == {WEIGHTS, TRAINING_STATE}
    assert torch.equal(load_file(tmp_path / WEIGHTS)["frozen.weight"], toy_model(0)["frozen"].weight)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("pauses", [[1], [5, 8, 13], [20]])
def test_a_resumed_run_ends_with_the_same_weights_and_curve(tmp_path, pauses, device):
    whole = FakeRun(tmp_path / "whole", seed=3, device=device)
    expected = finish(toy(whole))
    points = []
    for step in pauses:
        with pytest.raises(Paused):
            finish(toy(PausingRun(tmp_path / "resumed", seed=3, device=device, points=points, pause_at=step)))
    resumed = FakeRun(tmp_path / "resumed", seed=3, device=device, points=points)
    assert finish(toy(resumed)) == expected
    assert resumed.points == whole.points
    assert_same_weights(resumed, whole)


def test_a_pause_asked_for_by_a_validation_comes_at_its_step(tmp_path):
    class AtRung(PausingRun):
        def log(self, step, /, **values):
            super().log(step, **values)
            self.wants_checkpoint = "valid/loss" in values

    run = AtRung(tmp_path)
    with pytest.raises(Paused):
        finish(toy(run))
    assert run.points[-1][:2] == (8, "valid/loss")


def test_validating_more_often_changes_nothing(tmp_path):
    seldom, often = FakeRun(tmp_path / "seldom"), FakeRun(tmp_path / "often")
    assert finish(toy(seldom, eval_every=100)) == finish(toy(often, eval_every=2))
    assert_same_weights(seldom, often)


@needs_gpu
@pytest.mark.parametrize("precision", ["bf16", "float32"])
def test_graphs_equal_eager_steps(tmp_path, precision, monkeypatch):
    replayed, eager = FakeRun(tmp_path / "graph", device="cuda"), FakeRun(tmp_path / "eager", device="cuda")
    finish(toy(replayed, precision=precision))
    monkeypatch.setattr(Graphs, "run", lambda self, step, bucket: step.train(bucket))
    finish(toy(eager, precision=precision))
    assert "fast_path_fault" not in replayed.versions
    assert replayed.points == eager.points
    assert_same_weights(replayed, eager)


@pytest.mark.parametrize("device", DEVICES)
def test_a_loss_that_is_not_finite_names_its_step(tmp_path, device):
    with pytest.raises(DivergedError, match=r"the loss became inf at step 5$"):
        finish(toy(FakeRun(tmp_path, device=device), spoil_at=5))


def test_no_steps_give_the_untrained_model(tmp_path):
    assert finish(toy(FakeRun(tmp_path), steps=0))["valid/loss"] > 0.5
    torch.testing.assert_close(load_file(tmp_path / WEIGHTS), toy_model(0).state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize(("decoupled", "clip"), [(False, None), (True, 0.5)])
def test_it_equals_a_plain_pytorch_loop(tmp_path, decoupled, clip, precision, device):
    torch.manual_seed(0)
    model = nn.Sequential(Linear(4, 8), nn.Tanh(), Linear(8, 8), Linear(8, 8), nn.Linear(8, 1)).to(device)
    model[3].weight = model[2].weight
    plain, data = copy.deepcopy(model), torch.randn(10, 4, device=device)
    optim = OptimSettings(lr=0.01, weight_decay=0.1, decoupled=decoupled, clip=clip, schedule="exponential")
    train = TrainSettings(steps=7, batch=5, precision=precision)

    def loss(rows, bucket, network=model):
        return {"loss": (network(data[rows]).float() - 3).square().mean()}

    finish(fit(FakeRun(tmp_path, device=device), model, loss, dict, examples=10, optim=optim, train=train))

    adam = (torch.optim.AdamW if decoupled else torch.optim.Adam)(plain.parameters(), 0.01, weight_decay=0.1)
    schedule, order = (
        torch.optim.lr_scheduler.ExponentialLR(adam, 0.99),
        DataOrder(10, 5, 0, torch.device(device)),
    )
    for step in range(7):
        adam.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16", cache_enabled=False):
            value = loss(*order.at(step), plain)["loss"]
        value.backward()
        nn.utils.clip_grad_norm_(plain.parameters(), clip or float("inf"))
        adam.step()
        if step % 2:
            schedule.step()
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=2e-5)

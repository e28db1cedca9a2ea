"""A small workload with all that the loop supports: dropout, random masks, buckets and a frozen part."""

from dataclasses import dataclass

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from core.layers.layout import Layout
from core.layers.linear import MLP
from core.layers.transformer import Encoder
from core.training.checkpoint import WEIGHTS
from core.training.loop import fit
from core.training.randomness import initialise
from core.training.settings import OptimSettings, TrainSettings
from tests.fakes import FakeRun

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


class Paused(BaseException):
    pass


@dataclass
class PausingRun(FakeRun):
    pause_at: int = -1

    def progress(self, done, total):
        self.wants_checkpoint = done == self.pause_at

    def checkpoint(self):
        raise Paused


def toy_model(seed, layers=1):
    encoder = Encoder(width=96, heads=4, ff=200, layers=layers, dropout=0.1)
    model = nn.ModuleDict({"frozen": nn.Linear(2, 96), "encoder": encoder, "head": MLP([96, 16, 1])})
    initialise(model, seed)
    model["frozen"].requires_grad_(False)
    return model


def toy(run, spoil_at=None, layers=1, **train):
    model = toy_model(run.seed, layers).to(run.device)
    inputs = torch.randn(30, 6, 2, generator=torch.Generator().manual_seed(0)).to(run.device)
    lengths = torch.arange(30) % 6 + 1
    device_lengths, divisor = lengths.to(run.device), torch.ones((), device=run.device)
    if spoil_at:
        run.progress = lambda done, total: divisor.fill_(done + 1 != spoil_at)

    def loss(rows, capacity):
        layout = Layout(device_lengths[rows], 6, capacity)
        x = layout.pack(inputs[rows] + 0.01 * torch.randn(len(rows), 6, 2, device=run.device))
        errors = model["head"](model["encoder"](model["frozen"](x), layout))[:, 0] - x.sum(1)
        value = (errors.square() * layout.real).sum() / layout.real.sum()
        return {"loss": value / divisor, "tokens": layout.real.sum()}

    def validate():
        return {"valid/loss": loss(torch.arange(30, device=run.device), None)["loss"].item()}

    return (
        yield from fit(
            run,
            model,
            loss,
            validate,
            examples=30,
            optim=OptimSettings(lr=3e-3, weight_decay=1e-4, schedule="exponential", warmup=3, clip=1.0),
            train=TrainSettings(**{"steps": 20, "batch": 4, "eval_every": 8, "log_every": 3} | train),
            buckets=lambda rows: ((lengths[rows].sum(1) + 7) // 8 * 8).tolist(),
        )
    )


def assert_same_weights(run, other):
    torch.testing.assert_close(load_file(run.dir / WEIGHTS), load_file(other.dir / WEIGHTS), rtol=0, atol=0)

import random
from functools import partial

import numpy as np
import pytest
import torch

from core.training.curves import DivergedError
from core.training.pack import side_by_side
from tests.core.training.toy import DEVICES, Paused, PausingRun, assert_same_weights, needs_gpu, toy
from tests.fakes import FakeRun, finish


@pytest.mark.parametrize("device", DEVICES)
def test_a_packed_run_equals_the_run_alone_whatever_befalls_the_others(tmp_path, device):
    runs = [FakeRun(tmp_path / str(seed), seed, device=device) for seed in range(3)]
    runs.append(PausingRun(tmp_path / "3", 3, device=device, pause_at=11))
    changes = [{"steps": 40}, {"layers": 2}, {"spoil_at": 2}, {}]
    starts = [partial(toy, run, **change) for run, change in zip(runs, changes, strict=True)]
    outcomes = dict(side_by_side(starts, range(4), device))

    assert isinstance(outcomes[2], DivergedError)
    assert isinstance(outcomes[3], Paused)
    for seed in (0, 1):
        alone = FakeRun(tmp_path / f"alone-{seed}", seed, device=device)
        assert finish(toy(alone, **changes[seed])) == outcomes[seed]
        assert alone.points == runs[seed].points
        assert_same_weights(alone, runs[seed])


@pytest.mark.parametrize("device", DEVICES)
def test_each_run_has_its_own_random_streams_from_its_seed(device):
    def draw():
        total = 0.0
        for _ in range(30):
            total += random.random() + np.random.rand() + torch.rand(()).item()
            total += torch.rand((), device=device).item()
            yield
        return {"total": total}

    packed = dict(side_by_side([draw] * 3, [5, 6, 5], device))
    for seed_with in (random.seed, np.random.seed, torch.manual_seed):
        seed_with(5)
    assert packed[0] == packed[2] == finish(draw()) != packed[1]


def test_runs_are_yielded_as_they_end_and_closed_when_the_pack_is_left():
    closed = []

    def count(steps):
        try:
            yield from [None] * steps
        finally:
            closed.append(steps)
        return {"steps": steps}

    def broken():
        raise KeyError("before its first step")

    pack = side_by_side([partial(count, 1000), partial(count, 20), broken], [0, 0, 0], "cpu")
    index, error = next(pack)
    assert (index, type(error)) == (2, KeyError)
    assert next(pack) == (1, {"steps": 20})
    pack.close()
    assert closed == [20, 1000]


@needs_gpu
def test_running_out_of_memory_ends_one_run_and_memory_is_freed(tmp_path):
    def greedy():
        held = torch.empty(2**28, device="cuda")
        yield
        return {"size": len(held) + len(torch.empty(2**42, device="cuda"))}

    before = torch.cuda.memory_reserved()
    outcomes = dict(side_by_side([partial(toy, FakeRun(tmp_path, device="cuda")), greedy], [0, 1], "cuda"))
    assert outcomes[0]["valid/loss"] < 1
    assert isinstance(outcomes[1], torch.OutOfMemoryError)
    assert torch.cuda.memory_reserved() < before + 2**28

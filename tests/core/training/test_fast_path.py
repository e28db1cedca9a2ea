"""The fast path proves itself. Without a GPU, Triton interprets the kernels, and graphs are faked."""

import os
from functools import partial

import pytest
import torch

from core.layers import fused, products
from core.training import graphs, self_check
from core.training.settings import NO_FAST_PATH
from core.training.step import Step
from tests.core.training.toy import Paused, PausingRun, assert_same_weights, toy
from tests.fakes import FakeRun, finish

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
if not GPU:
    os.environ["TRITON_INTERPRET"] = "1"
triton = pytest.importorskip("triton")


@pytest.fixture
def with_graphs(monkeypatch):
    if not GPU:
        monkeypatch.setattr(graphs, "suits", lambda device: True)
        monkeypatch.setattr(graphs, "Capture", lambda: lambda step: step)


@pytest.fixture
def with_kernels(monkeypatch):
    monkeypatch.setattr(fused, "suits", lambda device, bf16: bf16 or not GPU)


@pytest.fixture
def train(tmp_path):
    def trained(name, steps=8, **changes):
        run = FakeRun(tmp_path / name, device=DEVICE)
        finish(toy(run, steps=steps, **changes))
        return run

    return trained


@pytest.fixture
def equals_plain(train, monkeypatch):
    def check(run, steps=8, **changes):
        with monkeypatch.context() as patch:
            patch.setenv(NO_FAST_PATH, "1")
            plain = train("plain", steps, **changes)
        assert plain.versions["fast_path"] == "none"
        if GPU:  # There the plain layers' gradients are summed in no fixed order.
            assert [p[2] for p in run.points] == pytest.approx([p[2] for p in plain.points], rel=0.05)
        else:
            assert run.points == plain.points
            assert_same_weights(run, plain)

    return check


def spoil_kernel(monkeypatch, module, kernel, launch):
    """`launch` gets the real launch and its arguments."""
    kernels = pytest.importorskip(f"core.layers.kernels.{module}")
    real = getattr(kernels, kernel)

    class Spoiled:
        def __getitem__(self, grid):
            return lambda *arguments, **options: launch(real[grid], list(arguments), options)

    monkeypatch.setattr(kernels, kernel, Spoiled())


def too_little_shared_memory(*_):
    raise triton.OutOfResources(135_168, 101_376, "shared memory")


def scaling(place, factor):
    def launch(real, arguments, options):
        real(*arguments, **options)
        arguments[place].mul_(factor)

    return launch


def with_another_mask(real, arguments, options):
    arguments[-6] += 1  # The site.
    real(*arguments, **options)


def test_sound_kernels_and_graphs_pass_with_dropout_on(with_kernels, with_graphs, monkeypatch):
    if not GPU:
        monkeypatch.setattr(self_check, "BATCH", 2)
        monkeypatch.setattr(self_check, "STEPS", 1)
    assert self_check.check(torch.device(DEVICE)) == {"fast_path": "kernels and graphs"}


@pytest.mark.parametrize(
    ("module", "kernel", "launch", "cause"),
    [
        (
            "attention",
            "_forward",
            too_little_shared_memory,
            "can't run (OutOfResources: out of resource: shared",
        ),
        ("join", "_backward", too_little_shared_memory, "can't run"),
        ("feedforward", "_forward", scaling(3, torch.nan), "the loss is off"),
        ("attention", "_backward", scaling(7, 1.5), "differ from the plain layers: the gradient of"),
        ("join", "_backward", with_another_mask, "differ from the plain layers: the gradient of"),
    ],
)
def test_a_kernel_that_fails_or_is_wrong_gives_way(
    with_kernels, train, equals_plain, monkeypatch, module, kernel, launch, cause
):
    spoil_kernel(monkeypatch, module, kernel, launch)
    run = train("spoiled")
    assert "kernels" not in run.versions["fast_path"]
    assert cause in run.versions["fast_path_fault"]
    equals_plain(run)


def test_each_shape_is_proved_and_a_resumed_run_keeps_the_verdict(with_kernels, monkeypatch, tmp_path):
    sizes = []

    def wrong_at_later_sizes(real, arguments, options):
        sizes.append(len(arguments[0]))
        scaling(3, 1 if sizes[-1] == sizes[0] else 2)(real, arguments, options)

    spoil_kernel(monkeypatch, "feedforward", "_forward", wrong_at_later_sizes)
    run = PausingRun(tmp_path, device=DEVICE, pause_at=10)
    with pytest.raises(Paused):
        finish(toy(run))
    assert sizes.count(sizes[0]) == len(sizes) - 1 > 1
    sizes.clear()
    finish(toy(resumed := FakeRun(tmp_path, device=DEVICE)))
    assert sizes == []
    assert resumed.versions == run.versions


def test_without_a_compiler_the_cause_is_recorded(with_kernels, train, monkeypatch):
    monkeypatch.setattr(fused, "lack", lambda: "Triton needs a C compiler")
    assert train("run").versions["fast_path_fault"] == "Triton needs a C compiler"


def test_a_proof_that_has_no_room_takes_fewer_rows(with_kernels, train, monkeypatch):
    trial, tried = Step._trial, []

    def short_of_room(self, rows, *rest):
        tried.append(len(rows))
        if len(rows) > 1:
            raise torch.OutOfMemoryError
        return trial(self, rows, *rest)

    monkeypatch.setattr(Step, "_trial", short_of_room)
    assert "kernels" in train("run", steps=1).versions["fast_path"]
    assert tried == [4, 2, 1, 1, 1]


def test_sound_graphs_are_replayed_and_change_nothing(with_graphs, train, equals_plain, monkeypatch):
    replays = []

    def counting(capture, step):
        real = capture(step)
        return lambda: replays.append(real())

    spoil_graphs(monkeypatch, counting)
    run = train("graphs", 20, precision="float32")
    assert run.versions == {"fast_path": "graphs"}
    assert len(replays) > 10
    equals_plain(run, 20, precision="float32")


def spoil_graphs(monkeypatch, spoiled):
    """`spoiled` gets the real capture and the step."""
    real = graphs.Capture
    monkeypatch.setattr(graphs, "Capture", lambda: partial(spoiled, real()))


def no_room_to_capture(capture, step):
    def too_large():
        raise torch.OutOfMemoryError("CUDA out of memory")

    return capture(too_large)()


def failing_at_replay(capture, step):
    real = capture(step)

    def replay():
        real()
        raise RuntimeError("invalid argument")

    return replay


def with_frozen_dropout(capture, step):
    real = capture(step)
    return lambda: (torch.manual_seed(0), real())


def stepping_twice(capture, step):
    real = capture(step)
    return lambda: (real(), real())


@pytest.mark.parametrize(
    ("spoiled", "cause"),
    [
        (no_room_to_capture, "can't run as a CUDA graph (OutOfMemoryError"),
        (failing_at_replay, "can't run as a CUDA graph (RuntimeError: invalid argument"),
        (with_frozen_dropout, "differs from an eager step"),
        (stepping_twice, "differs from an eager step"),
        (lambda capture, step: lambda: None, "differs from an eager step"),
    ],
)
def test_a_graph_that_fails_or_is_wrong_gives_way(
    with_graphs, train, equals_plain, monkeypatch, spoiled, cause
):
    spoil_graphs(monkeypatch, spoiled)
    run = train("spoiled", precision="float32")
    assert run.versions["fast_path"] == "none"
    assert cause in run.versions["fast_path_fault"]
    equals_plain(run, precision="float32")


@pytest.mark.parametrize("training", [True, False])
def test_graphs_make_room_for_an_eager_step_or_a_validation(
    with_graphs, train, equals_plain, monkeypatch, training
):
    from core.layers.linear import MLP

    forward, calls = MLP.forward, []

    def short_of_room_once(self, x):
        calls.append(self.training)
        if self.training == training and calls.count(training) == (3 if training else 1):
            raise torch.OutOfMemoryError
        return forward(self, x)

    monkeypatch.setattr(MLP, "forward", short_of_room_once)
    run = train("tight", precision="float32")
    assert run.versions["fast_path"] == "none"
    equals_plain(run, precision="float32")


@pytest.mark.skipif(not products.HAS_ONEDNN, reason="needs oneDNN")
@pytest.mark.parametrize(
    "spoiled", [lambda x, weight, *_, **__: x @ weight.T, lambda *_, **__: torch.ops.no.op()]
)
def test_onednn_gives_way_where_it_fails_or_is_wrong(monkeypatch, spoiled):
    x, weight, bias = torch.randn(256, 256), torch.randn(256, 256), torch.randn(256)
    assert products.suits_onednn(x, weight)
    monkeypatch.setattr(products, "_through_onednn", spoiled)
    monkeypatch.setattr(products, "onednn_fault", products.onednn_fault.__wrapped__)
    assert torch.equal(products.product(x, weight, bias), torch.nn.functional.linear(x, weight, bias))

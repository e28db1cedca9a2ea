import dataclasses
from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from core.sequences.batch import Batch, Question
from core.sequences.data.arrays import load_splits
from core.sequences.model import SequenceModel
from core.sequences.sampling import Sampler
from core.sequences.settings import TASK_NAMES, ModelSettings, TrainingSettings
from core.sequences.tasks.table import TASKS
from core.sequences.tasks.unmasking import hide_at_random
from core.sequences.train import build_model
from tests.sequence_models import BEYOND, TINY, data_folder

either_model = pytest.mark.parametrize("extra", [{}, BEYOND], ids=["paper", "beyond"])


def tiny(extra, tasks=TASK_NAMES, seed=0, **more):
    settings = TrainingSettings(model=TINY["model"] | extra, tasks=tasks, **more)
    return build_model(settings, seed).eval(), settings


def items(count=24):
    return Batch.of(load_splits(data_folder())["valid"][:count])


@either_model
def test_a_hidden_term_or_padding_changes_no_input_and_no_answer(extra):
    model, _ = tiny(extra)
    torch.manual_seed(0)
    question = hide_at_random(items())
    unseen = question.hidden | ~question.present
    assert question.hidden.any() and not question.present.all()
    noise = torch.randint(-(10**14), 10**14, unseen.shape)
    changed = dataclasses.replace(question, terms=torch.where(unseen, noise, question.terms))
    for features in model.encoder.paper_features, *model.encoder.groups:
        assert torch.equal(features(question.view), features(changed.view))
    for task in TASK_NAMES:
        first, second = (model.answer(task, asked.view) for asked in (question, changed))
        torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)


@either_model
def test_one_pass_for_all_tasks_equals_a_pass_for_each(extra):
    model, _ = tiny(extra)
    questions = {task: TASKS[task].pose(items().full_length()) for task in TASK_NAMES}
    for task, loss in model(questions).items():
        torch.testing.assert_close(loss, model({task: questions[task]})[task], rtol=1e-4, atol=1e-5)


@either_model
def test_every_trained_weight_gets_a_finite_gradient_under_bf16(extra):
    model, _ = tiny(extra)
    with torch.autocast("cpu", torch.bfloat16):
        losses = model({task: TASKS[task].pose(items().full_length()) for task in TASK_NAMES})
    assert {loss.dtype for loss in losses.values()} == {torch.float32}
    sum(losses.values()).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.requires_grad)


class HostReads(TorchDispatchMode):
    """Fails at the operations that a CUDA graph can't capture."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        assert not name.startswith(("_local_scalar_dense", "nonzero", "masked_select", "lift_fresh")), name
        if name.startswith("index."):
            assert all(index is None or index.dtype != torch.bool for index in args[1])
        return function(*args, **kwargs or {})


@either_model
def test_sampling_features_and_losses_never_wait_for_the_host(extra):
    sampling = {"oeis_share": 0.5, "augment": 0.5, "variants": 1, "prefixes": 0.5}
    model, settings = tiny(extra, sampling=sampling, train={"batch": 16})
    sampler = Sampler(data_folder(), settings, 0, "cpu")
    for task in TASK_NAMES:
        with HostReads():
            question = sampler(torch.arange(16))[task]
            for features in model.encoder.paper_features, *model.encoder.groups:
                features(question.view)
        encoded = model.encoder(question.view)
        with HostReads():
            assert model.task(task).loss(encoded, question).shape == ()


class OffTheHost(HostReads):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(function, types, args, kwargs)
        assert not any(getattr(leaf, "is_cpu", False) for leaf in tree_leaves((args, result))), function
        return result


@either_model
def test_on_another_device_a_step_touches_nothing_on_the_host(extra, monkeypatch):
    """The meta device takes the layers' branches for a GPU, and has no values to read back."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    model, batch = tiny(extra)[0].train().to("meta"), items().to("meta")
    with OffTheHost():
        sum(model({task: TASKS[task].pose(batch) for task in TASK_NAMES}).values()).backward()


def test_arms_share_their_first_weights_and_build_no_unused_head():
    full, fewer = tiny({})[0].state_dict(), tiny({}, ["nspp", "unmasking"])[0].state_dict()
    assert not any("classification" in name for name in fewer)
    assert all(torch.equal(full[name], weights) for name, weights in fewer.items())
    assert not torch.equal(full["encoder.embed.weight"], tiny({}, seed=1)[0].encoder.embed.weight)


@pytest.mark.parametrize(
    ("task", "pretraining", "finetuning"),
    [
        ("unmasking", [2000, 1000], [2000, 4000, 1000]),
        ("contrastive_unmasking", [2000, 4000, 8000], [2000, 4000, 8000]),
        ("classification", [2000, 10], [200, 100, 10]),
        ("complexity", [2000, 3], [200, 100, 3]),
        ("nspp", [2000, 1], [200, 100, 20, 10, 2, 1]),
        ("continuation", [2000, 4000, 15], [2000, 4000, 15]),
        ("contrastive_continuation", [2000, 4000, 8000], [2000, 4000, 8000]),
        ("similarity", [2000, 50], [100, 20]),
    ],
)
def test_the_heads_are_table_3s(task, pretraining, finetuning):
    for sizes, second_column in (pretraining, False), (finetuning, True):
        with torch.device("meta"):
            head = TASKS[task](ModelSettings(), second_column)
        layers = [layer for layer in head.modules() if isinstance(layer, torch.nn.Linear)]
        assert layers[0].in_features == 1000 and [layer.out_features for layer in layers] == sizes


def test_a_flat_continuation_head_answers_at_the_end_of_any_length():
    model, _ = tiny({}, ["continuation"])
    batch = items()
    logs = model.task("continuation").head(model.encoder(Question.about(batch, batch.labels).view))[2]
    for row, length in zip(logs, batch.lengths.tolist(), strict=True):
        assert row.nonzero()[:, 0].tolist() == list(range(length - 5, length))


def test_a_lookup_finds_a_pools_own_sequence_first():
    pool = items(60).full_length()
    model = SequenceModel(ModelSettings(**TINY["model"]), ["contrastive_unmasking"]).eval()
    nearest = model.solver("contrastive_unmasking", pool.terms)(Question.about(pool, pool.labels).view)
    assert nearest.shape == (len(pool), 5, 50) and torch.equal(nearest[:, 0], pool.terms)

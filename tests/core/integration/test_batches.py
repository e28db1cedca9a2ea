import random
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from core.errors import InputError
from core.integration import columns
from core.integration.batches import Expressions, Pairs
from core.integration.columns import load_pairs
from core.integration.encodings.base import END
from core.integration.encodings.table import ENCODINGS
from core.integration.expressions.tree import ARITY, read_tokens, write_tokens
from core.integration.landmarks import Landmarks
from core.integration.loss import batch_loss, mean_loss
from core.training.precision import Bf16Copies
from tests.integrators import PAIRS, untrained, write_corpus

every_encoding = pytest.mark.parametrize("name", ENCODINGS)


class NoHostTensors(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        leaves = tree_leaves((args, kwargs, result))
        assert not any(torch.is_tensor(leaf) and leaf.is_cpu for leaf in leaves), operation
        return result


def encoded(name, pairs=PAIRS, device="cpu"):
    sides = ([read_tokens(line) for line in side] for side in zip(*pairs, strict=True))
    return Pairs(*(Expressions.encode(side, ENCODINGS[name], device) for side in sides))


@every_encoding
def test_a_column_is_encoded_as_its_rows_are(name, tmp_path, monkeypatch):
    draw = random.Random(0)
    words = [*ARITY, *(draw.randint(-3000, 3000) for _ in range(30))]
    pairs = [[write_tokens(draw.choices(words, k=draw.randint(1, 9))) for _ in "ab"] for _ in range(50)]
    monkeypatch.setattr(columns, "_ROWS_AT_ONCE", 16)
    loaded = load_pairs(write_corpus(tmp_path, train=pairs), "train", ENCODINGS[name], "cpu")
    expected = encoded(name, pairs)
    torch.testing.assert_close(loaded.integrands.tokens, expected.integrands.tokens)
    torch.testing.assert_close(loaded.antiderivatives.tokens, expected.antiderivatives.tokens)


def test_a_corpus_that_the_encoding_cannot_write_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"train split.*3,000.*digits"):
        load_pairs(write_corpus(tmp_path, train=[("3001", "* 3001 x")]), "train", ENCODINGS["token"], "cpu")


def test_a_batch_holds_its_rows_and_the_decoder_reads_them_one_late():
    answers, encoding = encoded("token").antiderivatives, ENCODINGS["token"]
    places = answers.pack(torch.tensor([2, 0])).places
    first, second = ([encoding.encode(token)[0] for token in read_tokens(PAIRS[row][1])] for row in (2, 0))
    assert answers.tokens.at(places).ids.tolist() == [*first, END, *second, END]
    assert answers.tokens.at(places - 1).ids.tolist() == [END, *first, END, *second]


@pytest.mark.parametrize("batch", [1, 32, 512])
def test_buckets_are_few_and_hold_their_batches(batch):
    draw = np.random.default_rng(0)
    lengths = 2 + draw.geometric(1 / 14, (2, 3000))
    sides = (np.concatenate([[1] * (n - 1) + [END] for n in side]) for side in lengths)
    pairs = Pairs(*(Expressions(ids, None, "cpu") for ids in sides))
    rows = draw.integers(3000, size=(1000, batch))
    buckets = pairs.buckets(torch.from_numpy(rows))
    needed = lengths[:, rows].sum(2).T
    assert (needed <= buckets).all()
    assert len(Counter(buckets)) <= 8
    assert batch == 1 or np.sum(buckets) / needed.sum() < 1 + 1.8 / batch**0.5


@every_encoding
@pytest.mark.parametrize("positions", ["sinusoids", "landmarks"])
def test_the_loss_is_a_mean_over_tokens_and_pairs_do_not_see_each_other(name, positions):
    model, pairs = untrained(name, length=20, positions=positions), encoded(name)
    lengths = pairs.antiderivatives.lengths
    with torch.no_grad():
        alone = torch.stack([batch_loss(model, pairs, torch.tensor([row]))["loss"] for row in range(4)])
        expected = float((alone * lengths).sum() / lengths.sum())
        assert float(batch_loss(model, pairs, torch.arange(4))["loss"]) == pytest.approx(expected, rel=1e-5)
        assert mean_loss(model, pairs)["loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("name", "positions"), [("value", "sinusoids"), ("digits", "landmarks")])
def test_with_a_bucket_a_step_stays_on_the_device(name, positions, monkeypatch):
    """Tensors on the meta device have shapes and no content, so reading one back raises."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)  # It knows no meta device.
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())
    model = untrained(name, length=20, positions=positions, dropout=0.1).to("meta").train()
    pairs = encoded(name, device="meta")
    (bucket,) = pairs.buckets(torch.tensor([[0, 1, 2]]))
    with NoHostTensors():
        batch_loss(model, pairs, torch.arange(3, device="meta"), bucket, 0.1)["loss"].backward()
    assert all(weight.grad is not None for weight in model.parameters())


@every_encoding
def test_the_loss_in_bf16_is_near_that_in_float32(name):
    model, pairs = untrained(name, length=20, positions="landmarks"), encoded(name)
    with Bf16Copies(model).in_place():
        with torch.autocast("cpu", torch.bfloat16):
            loss = batch_loss(model, pairs, torch.arange(4))["loss"]
        loss.backward()
    assert loss.item() == pytest.approx(batch_loss(model, pairs, torch.arange(4))["loss"].item(), rel=0.02)
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_landmarks_count_from_each_x_and_to_the_end_of_each_number():
    integrands = encoded("digits", [("+ * 120 x x", "x"), ("7", "x")]).integrands
    batch = integrands.pack(torch.arange(2))
    landmarks = Landmarks(ENCODINGS["digits"], 3, looks_ahead=True).requires_grad_(False)
    for place, table in enumerate([landmarks.segments, landmarks.offsets, landmarks.places]):
        table.weight.zero_()[:, place] = torch.arange(table.num_embeddings)
    assert landmarks(integrands.tokens.at(batch.places).ids, batch.layout.positions).T.tolist() == [
        # + * sign 1 2 0 x x end, and sign 7 end
        [0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0],
        [0, 1, 2, 3, 4, 5, 6, 0, 0, 0, 1, 2],
        [0, 0, 3, 2, 1, 0, 0, 0, 0, 1, 0, 0],
    ]

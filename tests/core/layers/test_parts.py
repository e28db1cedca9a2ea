import math

import numpy as np
import pytest
import torch

from core.layers import feedforward
from core.layers.dropout import Dropout, Noise
from core.layers.layout import Layout
from core.layers.linear import MLP
from core.layers.positions import Sinusoids
from core.layers.sight import like_sizes

CPU = torch.device("cpu")


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_masks_are_independent_draws_at_the_rate(rate):
    torch.manual_seed(0)
    noise = Noise(rate, CPU)
    dropped, again = ~noise.keep([1_000_001]), ~noise.keep([1_000_001])
    for lane in range(4):
        assert dropped[lane::4].mean() == pytest.approx(rate, abs=4 * math.sqrt(rate / 250_000))
    for other in (again, *(np.roll(dropped, lag) for lag in range(1, 9))):
        assert abs(np.corrcoef(dropped, other)[0, 1]) < 0.004


def test_dropout_keeps_the_mean_follows_the_seed_and_rests_in_evaluation():
    dropout, x = Dropout(0.25), torch.ones(100_000)
    torch.manual_seed(1)
    first, second = dropout(x), dropout(x)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), first)
    assert not torch.equal(first, second)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    assert dropout.eval()(x) is x


def test_chunked_feed_forward_has_the_gradients_of_its_own_masks(monkeypatch):
    monkeypatch.setattr(feedforward, "CHUNK_ELEMENTS", 20)
    torch.manual_seed(0)
    block = feedforward.FeedForward(3, 8).double()
    names = [name for name, _ in block.named_parameters()]

    def output(x, *weights):
        torch.manual_seed(1)
        return torch.func.functional_call(block, dict(zip(names, weights, strict=True)), (x, Noise(0.3, CPU)))

    assert torch.autograd.gradcheck(
        output, (torch.randn(7, 3).double().requires_grad_(), *block.parameters())
    )


@pytest.mark.parametrize("seed", range(5))
def test_packing_keeps_the_real_tokens_in_order(seed):
    torch.manual_seed(seed)
    layout, x = Layout(torch.randint(1, 10, (6,)), 9), torch.randn(6, 9, 2)
    assert torch.equal(layout.pack(x)[layout.real], x[layout.keep])
    assert torch.equal(layout.unpack(layout.pack(x)), x * layout.keep[..., None])
    places = [place for length in layout.lengths for place in range(length)]
    assert layout.positions[layout.real].tolist() == places


def test_long_sequences_are_padded_apart_from_short_ones_when_that_pays():
    sizes = np.array([70, *[5] * 30, 30, 29, *[6] * 30, *[28] * 6])
    groups = like_sizes(sizes)
    assert [sorted(set(sizes[group])) for group in groups] == [[5, 6], [28, 29, 30], [70]]
    assert sorted(np.concatenate(groups)) == list(range(len(sizes)))
    assert len(like_sizes(np.array([3, 9, 4]))) == 1


@pytest.mark.parametrize("width", [6, 7])
def test_sinusoids_follow_the_formula(width):
    expected = [(math.cos if i % 2 else math.sin)(9 / 10_000 ** (i // 2 * 2 / width)) for i in range(width)]
    assert Sinusoids(10, width)(torch.tensor(9)).tolist() == pytest.approx(expected, abs=1e-5)


def test_a_head_answers_in_float32_under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        output = MLP([4, 8, 6, 3])(torch.randn(2, 4))
    assert (output.dtype, output.shape) == (torch.float32, (2, 3))

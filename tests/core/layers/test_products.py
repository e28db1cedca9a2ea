import pytest
import torch

from core.layers import products
from core.layers.dropout import Noise
from core.layers.feedforward import FeedForward
from core.layers.linear import Linear


@pytest.fixture(autouse=True)
def for_every_size(monkeypatch):
    monkeypatch.setattr(products, "LEAST_MULTIPLICATIONS", 1)
    torch.manual_seed(0)


def assert_same_as_in_float64(layer, x, *arguments):
    def results(x):
        output = layer(x.requires_grad_(), *arguments)
        return output, *torch.autograd.grad(output.square().sum(), [x, *layer.parameters()])

    found = results(x)
    layer.double()
    for part, expected in zip(found, results(x.detach().double()), strict=True):
        torch.testing.assert_close(part, expected.float(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [((37,), 5, 70), ((3, 11), 70, 5), ((1,), 1, 1)])
def test_a_linear_layer_and_its_gradients(rows, inputs, outputs, bias):
    assert_same_as_in_float64(Linear(inputs, outputs, bias), torch.randn(*rows, 2 * inputs)[..., ::2])


def test_the_feed_forward_block_and_its_gradients():
    assert_same_as_in_float64(FeedForward(7, 50), torch.randn(33, 7), Noise(0.0, torch.device("cpu")))


def test_sizes_recur_and_waste_little():
    sizes = {rows: products.recurring_size(rows) for rows in range(1, 8192)}
    assert all(rows <= size <= rows * 17 / 16 for rows, size in sizes.items())
    assert len({sizes[rows] for rows in range(257, 513)}) == 16

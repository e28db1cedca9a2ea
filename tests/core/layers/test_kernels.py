"""The Triton kernels against the plain layers: on a GPU, or else in Triton's interpreter."""

import os

import pytest
import torch

from core.layers import fused
from core.layers.attention import SelfAttention
from core.layers.dropout import Noise
from core.layers.feedforward import FeedForward
from core.layers.join import Join
from core.layers.layout import Layout
from core.layers.sight import Sight
from core.layers.transformer import Decoder, Encoder

GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if GPU else "cpu")
if not GPU:
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")


def layout_with_filler(lengths, length, filler):
    layout = Layout(torch.tensor(lengths, device=DEVICE), length)
    layout.tokens = sum(lengths) + filler
    return layout


def error(found, expected):
    return ((found.float() - expected).norm() / expected.norm().clamp(min=1e-3)).item()


def kernels_on(monkeypatch):
    """The interpreter has no bf16, so there the kernels run in float32."""
    monkeypatch.setattr(fused, "applies", lambda x: True)
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=GPU)


@pytest.mark.parametrize(
    ("width", "heads", "ff", "pre_norm"), [(96, 4, 200, False), (256, 4, 2048 if GPU else 64, True)]
)
def test_loss_and_gradients_equal_the_plain_path(width, heads, ff, pre_norm, monkeypatch):
    torch.manual_seed(0)
    sizes = {
        "width": width,
        "heads": heads,
        "ff": ff,
        "layers": 1 + GPU,
        "dropout": 0.0,
        "pre_norm": pre_norm,
    }
    model = torch.nn.ModuleList([Encoder(**sizes), Decoder(**sizes)]).to(DEVICE)
    for weight in model.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    source, target = layout_with_filler([70, 1, 32], 70, 100), layout_with_filler([3, 40, 33], 40, 5)
    x, y = (torch.randn(side.tokens, width, device=DEVICE, requires_grad=True) for side in (source, target))
    probe = torch.randn_like(y) * target.real[:, None]

    def results():
        output = model[1](y, target, model[0](x, source), source)
        return output[target.real], *torch.autograd.grad((output * probe).sum(), [x, y, *model.parameters()])

    expected = results()
    with kernels_on(monkeypatch):
        found = results()
    names = ["output", "x", "y", *dict(model.named_parameters())]
    errors = {name: error(*pair) for name, *pair in zip(names, found, expected, strict=True)}
    assert {name: size for name, size in errors.items() if not size < (0.1 if GPU else 2e-3)} == {}
    assert errors["output"] < (0.02 if GPU else 1e-5)


def test_attention_drops_weights_at_the_rate_and_its_gradient_sees_the_same_mask(monkeypatch):
    """With equal scores and one-hot values, the output shows the mask."""
    from core.layers.kernels.attention import FusedAttention

    torch.manual_seed(0)
    layout, heads, dtype = layout_with_filler([64] * 2, 64, 0), 2, torch.bfloat16 if GPU else torch.float32
    values = torch.eye(64, device=DEVICE).repeat(2, heads)
    projected = torch.cat([values * 0, values * 0, values], dim=1).to(dtype)

    def attend(tensor):
        torch.manual_seed(1)
        return FusedAttention.apply(tensor, None, Sight(layout, layout), heads, Noise(0.25, DEVICE))

    kept = (attend(projected) > 0).view(2, 64, heads, 64).transpose(1, 2)
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.015)
    assert len(kept.flatten(0, 2).unique(dim=0)) == 2 * heads * 64

    projected, probe = torch.randn_like(projected).requires_grad_(), torch.randn_like(values)
    query, key, value = SelfAttention(heads * 64, heads)._split(projected.float().view(2, 64, -1))
    expected = (((query @ key.mT / 8).softmax(-1) * kept / 0.75) @ value).transpose(1, 2).reshape(128, -1)
    gradients = [
        torch.autograd.grad((out * probe).sum(), projected)[0] for out in (attend(projected), expected)
    ]
    assert error(gradients[0], gradients[1].float()) < (0.02 if GPU else 1e-5)


def test_the_join_drops_at_the_rate_with_a_new_mask_at_each_site(monkeypatch):
    torch.manual_seed(0)
    join, noise = Join(96, carry_sum=True).to(DEVICE), Noise(0.1, DEVICE)
    branch = torch.ones(500, 96, device=DEVICE, dtype=torch.bfloat16 if GPU else None, requires_grad=True)
    with kernels_on(monkeypatch):
        first, second = (join(torch.zeros(500, 96, device=DEVICE), branch, noise)[0] for _ in range(2))
    first.sum().backward()
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9], rel=1e-4)
    assert error(branch.grad, first) < 0.01
    dropped = first == 0
    assert dropped.float().mean().item() == pytest.approx(0.1, abs=0.006)
    for other in (second == 0, dropped.roll(1, 0), *(dropped.roll(lag, 1) for lag in range(1, 9))):
        assert (dropped & other).float().mean().item() == pytest.approx(0.01, abs=0.002)


def test_the_feed_forward_block_drops_at_the_rate(monkeypatch):
    torch.manual_seed(0)
    block = FeedForward(256, 256).to(DEVICE)
    for layer in (block.up, block.down):
        torch.nn.init.eye_(layer.weight)
    torch.nn.init.zeros_(block.bias)
    x = torch.ones(150, 256, device=DEVICE, dtype=torch.bfloat16 if GPU else None, requires_grad=True)
    with kernels_on(monkeypatch):
        output = block(x, Noise(0.5, DEVICE))
    output.sum().backward()
    assert output.unique().tolist() == [0, 2]
    assert output.float().mean().item() == pytest.approx(1, abs=0.02)
    assert len(output.float().view(-1, 128).unique(dim=0)) == 300
    assert torch.equal(x.grad, output)

import pytest
import torch

from benchmarks.plain_layers import counterparts, plain_stack
from core.errors import InputError
from core.layers import feedforward, sight
from core.layers.layout import Layout
from core.layers.transformer import Decoder, Encoder

SIZES = {"width": 24, "heads": 3, "ff": 40, "layers": 2}


def stacks(pre_norm, dropout=0.0):
    torch.manual_seed(0)
    built = [kind(**SIZES, dropout=dropout, pre_norm=pre_norm) for kind in (Encoder, Decoder)]
    for stack in built:
        for weight in stack.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
    return built


@pytest.mark.parametrize("group_cost", [1, 4000])
@pytest.mark.parametrize("pre_norm", [False, True])
def test_loss_and_gradients_equal_torch_nn(pre_norm, group_cost, monkeypatch):
    monkeypatch.setattr(sight, "GROUP_COST", group_cost)
    monkeypatch.setattr(feedforward, "CHUNK_ELEMENTS", 200)
    encoder, decoder = stacks(pre_norm)
    plain_encoder, plain_decoder = plain_stack(encoder), plain_stack(decoder)
    source, target = Layout(torch.tensor([7, 1, 4]), 7), Layout(torch.tensor([2, 5, 3]), 6)
    x, y, probe = torch.randn(3, 7, 24), torch.randn(3, 6, 24), torch.randn(3, 6, 24)

    output = decoder(target.pack(y), target, encoder(source.pack(x), source), source)
    loss = (output * target.pack(probe)).sum()
    memory = plain_encoder(x, src_key_padding_mask=~source.keep)
    expected = plain_decoder(
        y, memory, tgt_mask=torch.ones(6, 6).triu(1) > 0, memory_key_padding_mask=~source.keep
    )
    expected_loss = (expected * probe)[target.keep].sum()
    (loss + expected_loss).backward()

    torch.testing.assert_close(loss, expected_loss, rtol=1e-4, atol=1e-4)
    for stack, plain in ((encoder, plain_encoder), (decoder, plain_decoder)):
        assert sum(map(len, counterparts(stack).values())) == len(list(stack.parameters()))
        for name, parts in counterparts(stack).items():
            gradient = torch.cat([part.grad for part in parts])
            torch.testing.assert_close(gradient, plain.get_parameter(name).grad, rtol=1e-3, atol=1e-4)


def test_attention_with_dropout_is_the_same_attention():
    """With the least rate nothing is dropped here, but the path that can drop is taken."""
    source, target = Layout(torch.tensor([3, 1]), 3), Layout(torch.tensor([2, 3]), 3)
    x, y = torch.ones(4, 24).cumsum(1).sin().cumsum(0), torch.ones(5, 24).cumsum(1).cos().cumsum(0)
    outputs = []
    for rate in (0.0, 2**-16):
        encoder, decoder = stacks(False, rate)
        outputs.append(decoder(y, target, encoder(x, source), source))
    torch.testing.assert_close(*outputs, rtol=1e-3, atol=1e-3)


def test_dropout_moves_the_output_as_much_as_torch_nn():
    encoder, _ = stacks(False, dropout=0.2)
    plain, layout = plain_stack(encoder), Layout(torch.full((2000,), 4), 4)
    x = torch.randn(1, 4, 24).expand(2000, -1, -1)
    ours, theirs = layout.unpack(encoder(layout.pack(x), layout)), plain(x)
    torch.testing.assert_close(ours.mean(0), theirs.mean(0), rtol=0, atol=0.08)
    assert ours.std(0).mean().item() == pytest.approx(theirs.std(0).mean().item(), rel=0.02)


@pytest.mark.parametrize("pre_norm", [False, True])
@torch.no_grad()
def test_decoding_with_a_reordered_cache_equals_the_whole_pass(pre_norm):
    encoder, decoder = stacks(pre_norm)
    lengths, x = torch.tensor([5, 2, 4]), torch.randn(3, 5, 24)
    source = Layout(lengths, 5)
    memory = encoder(source.pack(x), source)
    cache = decoder.start(memory, source)
    owners, given = torch.arange(3), torch.zeros(3, 0, 24)
    for rows in ([0, 1, 2], [0, 0, 1, 2, 2, 2], [5, 1, 0, 3], [1, 0], [0, 1]):
        cache.reorder(torch.tensor(rows))
        owners, given = owners[rows], torch.cat([given[rows], torch.randn(len(rows), 1, 24)], dim=1)
        output = decoder.step(given[:, -1], cache)

        target, picked = (
            Layout(torch.full((len(rows),), given.shape[1]), given.shape[1]),
            Layout(lengths[owners], 5),
        )
        whole = decoder(target.pack(given), target, picked.pack(source.unpack(memory)[owners]), picked)
        torch.testing.assert_close(output, target.unpack(whole)[:, -1], rtol=1e-4, atol=1e-5)


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match="5 heads don't divide the width 24"):
        Encoder(**SIZES | {"heads": 5}, dropout=0.0)


def test_off_the_host_nothing_reads_a_tensor_back():
    """The meta device has shapes but no values, so whatever would wait for a GPU raises there."""
    encoder, decoder = (stack.to("meta") for stack in stacks(True, dropout=0.1))
    lengths = torch.empty(3, dtype=torch.int64, device="meta")
    source, target = Layout(lengths, 7), Layout(lengths, 6, capacity=16)
    x, y = torch.empty(3, 7, 24, device="meta"), torch.empty(3, 6, 24, device="meta")
    output = decoder(target.pack(y), target, encoder(source.pack(x), source), source)
    target.unpack(output).sum().backward()
    assert output.shape == (16, 24)
    assert all(weight.grad is not None for weight in encoder.parameters())

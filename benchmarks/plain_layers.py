"""The encoder and decoder in plain `torch.nn`, with the same weights: the baseline for speed and tests."""

from typing import Any

import torch
from torch import Tensor, nn

from core.layers.attention import Attention
from core.layers.dropout import Dropout
from core.layers.join import Join
from core.layers.layout import Layout
from core.layers.transformer import Block, Decoder, Encoder


class PaddedLayout(Layout):
    """A layout that packs nothing: every place of the padded batch is a row."""

    def __init__(self, lengths: Tensor, length: int) -> None:
        self.lengths, self.length, self.tokens = lengths, length, len(lengths) * length

    @property
    def real(self) -> Tensor:
        return self.keep.flatten()

    @property
    def positions(self) -> Tensor:
        return torch.arange(self.length, device=self.lengths.device).repeat(len(self.lengths))

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)

    def unpack(self, packed: Tensor) -> Tensor:
        return packed.unflatten(0, (-1, self.length)) * self.keep[..., None]


class PlainStack(nn.Module):
    """A plain stack, called as Ablata's are."""

    def __init__(self, stack: Encoder | Decoder) -> None:
        super().__init__()
        self.stack = plain_stack(stack)

    def forward(self, x: Tensor, layout: Layout, memory: Tensor | None = None, source: Any = None) -> Tensor:
        if memory is None:
            return layout.pack(self.encode(_padded(x, layout), ~layout.keep))
        return layout.pack(self.decode(_padded(x, layout), _padded(memory, source), ~source.keep))

    def encode(self, x: Tensor, padding: Tensor) -> Tensor:
        return self.stack(x, src_key_padding_mask=padding)

    def decode(self, x: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
        future = nn.Transformer.generate_square_subsequent_mask(x.shape[1], x.device)
        return self.stack(x, memory, future, memory_key_padding_mask=padding, tgt_is_causal=True)


def _padded(x: Tensor, layout: Layout) -> Tensor:
    return x.unflatten(0, (-1, layout.length)) if isinstance(layout, PaddedLayout) else layout.unpack(x)


def make_plain(model: nn.Module) -> None:
    """Put `torch.nn`'s stacks and dropout in the place of Ablata's."""
    for name, child in model.named_children():
        if isinstance(child, Encoder | Decoder):
            setattr(model, name, PlainStack(child))
        elif isinstance(child, Dropout):
            setattr(model, name, nn.Dropout(child.rate))
        else:
            make_plain(child)


def plain_stack(stack: Encoder | Decoder) -> nn.Module:
    """An `nn.TransformerEncoder` or `nn.TransformerDecoder` that computes what `stack` does."""
    block: Any = stack.blocks[0]
    width, pre_norm = block.attention.width, block.attention_join.carry_sum
    sizes = width, block.attention.heads, block.feed_forward.up.out_features, stack.dropout.rate
    norm = nn.LayerNorm(width) if pre_norm else None
    if isinstance(stack, Decoder):
        decoding = nn.TransformerDecoderLayer(*sizes, batch_first=True, norm_first=pre_norm)
        plain: nn.Module = nn.TransformerDecoder(decoding, len(stack.blocks), norm)
    else:
        encoding = nn.TransformerEncoderLayer(*sizes, batch_first=True, norm_first=pre_norm)
        plain = nn.TransformerEncoder(encoding, len(stack.blocks), norm, enable_nested_tensor=False)
    plain.load_state_dict({name: torch.cat(parts) for name, parts in counterparts(stack).items()})
    return plain


def counterparts(stack: Any) -> dict[str, list[Tensor]]:
    """For each weight of the plain stack, the weights of `stack` that it is made of."""
    names: dict[str, list[Tensor]] = {}
    for place, block in enumerate(stack.blocks):
        names |= {f"layers.{place}.{name}": parts for name, parts in _block(block).items()}
    norms = [module for module in stack.modules() if isinstance(module, nn.LayerNorm)]
    count = 3 if stack.decodes else 2
    owners = [f"layers.{place}.norm{n + 1}" for place in range(len(stack.blocks)) for n in range(count)]
    for owner, norm in zip([*owners, "norm"], norms, strict=False):
        names |= {f"{owner}.weight": [norm.weight], f"{owner}.bias": [norm.bias]}
    return names


def _block(block: Block) -> dict[str, list[Tensor]]:
    names: dict[str, list[Tensor]] = {
        "linear1.weight": [block.feed_forward.up.weight],
        "linear1.bias": [block.feed_forward.bias],
        "linear2.weight": [block.feed_forward.down.weight],
        "linear2.bias": [block.feed_forward_join.bias],
    }
    names |= _attention("self_attn", block.attention, block.attention_join)
    if hasattr(block, "cross"):
        names |= _attention("multihead_attn", block.cross, block.cross_join)
    return names


def _attention(name: str, attention: Attention, join: Join) -> dict[str, list[Tensor]]:
    projections: list[Any] = [layer for layer in attention.children() if layer is not attention.output]
    return {
        f"{name}.in_proj_weight": [layer.weight for layer in projections],
        f"{name}.in_proj_bias": [layer.bias for layer in projections],
        f"{name}.out_proj.weight": [attention.output.weight],
        f"{name}.out_proj.bias": [join.bias],
    }

"""Heads that read the encoder: one output for a sequence, or one guess for each hidden term.

Shapes: B sequences, T = 50 places, D the model's width.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from core.layers.linear import MLP, Linear
from core.sequences.arithmetic import interpolated_logs, log_size
from core.sequences.batch import places
from core.sequences.data.arrays import TERM_LIMIT, TERMS
from core.sequences.encoder import FLAT, Encoded
from core.sequences.exact import ExactHead
from core.sequences.features import DIGITS, LOG_SCALE
from core.sequences.settings import ModelSettings

NARROW = 16


def capped(settings: ModelSettings, sizes: Sequence[int]) -> list[int]:
    return [min(size, settings.head_cap or size) for size in sizes]


class SequenceHead(nn.Module):
    """Table 3's layers, on the flattened output or on the states' mean and maximum."""

    def __init__(self, settings: ModelSettings, sizes: Sequence[int]) -> None:
        super().__init__()
        self.flat = settings.sequence_head == "flat"
        self.mlp = MLP([FLAT if self.flat else 2 * settings.width, *capped(settings, sizes[:-1]), sizes[-1]])

    def reset_parameters(self) -> None:
        # Table 3 has a layer of 2 units. With the usual biases both are often dead from the start.
        for layer in self.mlp.hidden:
            if isinstance(layer, Linear) and layer.out_features < NARROW:
                nn.init.ones_(layer.bias)

    def forward(self, encoded: Encoded) -> Tensor:
        if self.flat:
            return self.mlp(encoded.narrow.flatten(1))
        states, view = encoded.states, encoded.view
        mean = states.sum(1) / view.lengths[:, None]
        most = states.masked_fill(~view.present[..., None], -torch.inf).amax(1)
        return self.mlp(torch.cat([mean, most], -1))


class Guess(NamedTuple):
    """What is thought of each place: all [B, T], and meaningful where a term is hidden."""

    negative: Tensor
    log: Tensor
    norm: Tensor
    value: Tensor
    chance: Tensor
    """The probability that `value` is exactly right. NaN from a method that gives none."""

    @classmethod
    def rounded(cls, negative: Tensor, log: Tensor, norm: Tensor) -> "Guess":
        size = (10 ** log.double() - 1).round().long().clamp(0, TERM_LIMIT - 1)
        return cls(negative, log, norm, torch.where(negative, -size, size), torch.full_like(log, torch.nan))

    @classmethod
    def of(cls, value: Tensor) -> "Guess":
        unknown = torch.full(value.shape, torch.nan)
        return cls(value < 0, log_size(value), unknown, value, unknown)


class TermHead(nn.Module):
    """Sign, norm and log of the hidden terms, and with `model.exact` a distribution over integers."""

    def __init__(self, settings: ModelSettings, sizes: Sequence[int], span: int, most_hidden: int) -> None:
        """A flat head has Table 3's `sizes`, whose outputs are for a sequence's last `span` terms."""
        super().__init__()
        self.kind, self.span = settings.term_head, span
        if self.kind == "flat":
            self.mlp = MLP([FLAT, *capped(settings, sizes[:-1]), sizes[-1]])
        else:
            self.mlp = MLP([settings.width, *capped(settings, [2 * settings.width]), 3])
        self.exact = (
            ExactHead(settings.width, most_hidden, settings.pointers, settings.ratios)
            if settings.exact
            else None
        )

    def forward(self, encoded: Encoded) -> tuple[Tensor, Tensor, Tensor]:
        """[B, T] each: the logit of being negative, the norm, and the log."""
        outputs = self._flat(encoded) if self.kind == "flat" else self.mlp(encoded.states)
        sign, norm, log = outputs.unbind(-1)
        if self.kind == "residual":
            return sign, norm, interpolated_logs(encoded.view) + log
        return sign, norm, log * LOG_SCALE

    def _flat(self, encoded: Encoded) -> Tensor:
        outputs = self.mlp(encoded.narrow.flatten(1)).unflatten(1, (self.span, -1))[..., :3]
        if self.span == TERMS:
            return outputs
        from_end = places(outputs) - encoded.view.lengths[:, None] + self.span
        chosen = from_end[..., None] == torch.arange(self.span, device=outputs.device)
        return (chosen[..., None] * outputs[:, None]).sum(2)

    def exact_loss(self, encoded: Encoded, terms: Tensor) -> Tensor | float:
        return self.exact.loss(encoded, terms) if self.exact else 0.0

    def guess(self, encoded: Encoded, centre: Literal["median", "mean"]) -> Guess:
        """The log is the `centre` of what is believed: the median suits absolute error, the mean squared."""
        sign, norm, log = self(encoded)
        guess = Guess.rounded(sign > 0, log.clamp(0, DIGITS), norm.clamp(0, 1))
        hidden = encoded.view.hidden
        if self.exact is not None and hidden.any():
            belief = self.exact.belief(encoded, guess.value)
            guess.value[hidden], guess.chance[hidden] = belief.mode()
            guess.log[hidden] = belief.median_log() if centre == "median" else belief.mean_log()
        return guess

"""Exact integer outputs: a hidden term is written in terms of the visible ones.

No vocabulary holds 15-digit numbers, and a regression never hits one. So the network scores about 1,500
ways of writing the term, of two kinds:

- an anchor, such as 0 or the nearest visible term, plus a small offset;
- a rule with a pointer to another place j, such as "a copy of term j" or "the step is the step at j".

A value's probability is the sum over the ways that give it, and one more class stands for "none of them".
In a regular sequence many pointers agree, so even equal scores find many terms: the `equal-votes` baseline
shows how many, and `model.pointers: false` leaves only the first kind.
`model.ratios` adds a third: see `ratios`.

Shapes: B sequences, T = 50 places, P hidden places of a row, R rules, K ways, N hidden places in all.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.layers.linear import Linear
from core.sequences.arithmetic import Flanks, differences, log_size, shifted
from core.sequences.batch import View, places
from core.sequences.data.arrays import TERMS
from core.sequences.encoder import Encoded
from core.sequences.ratios import RATIO_WAYS, ratio_ways

REACH = 48
ANCHORS = 7
ORDERS_BACK, ORDERS_AHEAD = 5, 2
RULES = 1 + ORDERS_BACK + ORDERS_AHEAD + 5 + 2
OFFSET_WAYS = ANCHORS * (2 * REACH + 1)
KEY_SIZE = 16
NEVER = -1e4
RATIO_START = 6.0
"""Such a way has given a term already, so it starts with the weight of some hundred others."""
LOSS_WEIGHT = 0.25
"""Brings a loss of a few nats near the size of the regression's."""


def last_hidden(view: View, count: int) -> Tensor:
    """[B, count]: each row's hidden places from the last one back, and then others to make up the count."""
    return (view.hidden * TERMS + places(view.terms)).topk(count).indices


def ways(view: View, at: Tensor, pointers: bool = True, ratios: bool = False) -> tuple[Tensor, Tensor]:
    """[B, P, K] twice: the value of each way for the hidden places `at` [B, P], and whether it applies."""
    back, ahead = differences(view, ORDERS_BACK), differences(view, ORDERS_AHEAD, -1)
    parts = [_offsets(view, back, ahead, at)]
    if pointers:
        parts += [_pointers(view, back, ahead, at), *_strides(view, at)]
    if ratios:
        parts.append(ratio_ways(view, at))
    values, usable = zip(*parts, strict=True)
    return torch.cat(values, -1), torch.cat(usable, -1)


def _pick(rows: Tensor, at: Tensor) -> Tensor:
    """[B, T, n] to [B, P, n]."""
    return rows.gather(1, at[..., None].expand(-1, -1, rows.shape[-1]))


def _offsets(
    view: View, back: tuple[Tensor, Tensor], ahead: tuple[Tensor, Tensor], at: Tensor
) -> tuple[Tensor, Tensor]:
    flanks, zero = Flanks.of(view), torch.zeros_like(view.terms)
    always = zero == 0
    # A hidden term counts as 0 in a difference, so the difference is minus the extrapolation.
    anchors = [
        (zero + 32, always),
        (zero + 33 + 2 * REACH, always),
        (view.terms.gather(1, flanks.left), always),
        (view.terms.gather(1, flanks.right), always),
        (flanks.between(view.terms.double()).long(), always),
        (-back[0][:, 2], shifted(back[1][:, 1])),
        (-ahead[0][:, 2], shifted(ahead[1][:, 1], -1)),
    ]
    values, usable = (_pick(torch.stack(part, -1), at)[..., None] for part in zip(*anchors, strict=True))
    values = values + torch.arange(-REACH, REACH + 1, device=at.device)
    return values.flatten(2), usable.expand_as(values).flatten(2)


def _pointers(
    view: View, back: tuple[Tensor, Tensor], ahead: tuple[Tensor, Tensor], at: Tensor
) -> tuple[Tensor, Tensor]:
    """Rules of the form: a part from around the hidden place, plus a part from around j."""
    terms, seen = view.terms, view.visible
    previous, nothing = (shifted(terms), shifted(seen)), (torch.zeros_like(terms), torch.ones_like(seen))
    rules = [
        (*nothing, terms, seen),
        (*nothing, -terms, seen),
        (*nothing, terms + 1, seen),
        (*nothing, terms * 2, seen),
        (*nothing, terms + previous[0], seen & previous[1]),
        (*previous, terms, seen),
    ]
    stacks = [tuple(torch.stack(part, 1) for part in zip(*rules, strict=True))]
    for (values, known), step in ((back, 1), (ahead, -1)):
        # The difference of each order equals the one at j.
        stacks.append((-values[:, 1:], shifted(known[:, :-1], step), values[:, 1:], known[:, 1:]))
    here, ready, there, known = (torch.cat(part, 1) for part in zip(*stacks, strict=True))
    values = _pick(here.mT, at)[..., None] + there[:, None]
    return values.flatten(2), (_pick(ready.mT, at)[..., None] & known[:, None]).flatten(2)


def _strides(view: View, at: Tensor) -> list[tuple[Tensor, Tensor]]:
    """A line and a parabola through term j and the terms at the same stride beyond it."""
    stride = places(at) - at[..., None]
    terms, seen = (F.pad(part, (1, 1)) for part in (view.terms, view.visible))
    spots = [(at[..., None] + count * stride + 1).clamp(0, TERMS + 1).flatten(1) for count in (1, 2, 3)]
    a, b, c = (terms.gather(1, spot).view_as(stride) for spot in spots)
    has_a, has_b, has_c = (seen.gather(1, spot).view_as(stride) for spot in spots)
    return [(2 * a - b, has_a & has_b), (3 * (a - b) + c, has_a & has_b & has_c)]


class Belief(NamedTuple):
    """Distributions over integers, [N, K + 1]. The last value is the regression's, for "none of them"."""

    values: Tensor
    chances: Tensor

    def mode(self) -> tuple[Tensor, Tensor]:
        """[N] twice: the likeliest value, and the chance of the ways that give it."""
        values, order = self.values[:, :-1].sort(1)
        starts = F.pad(values[:, 1:] != values[:, :-1], (1, 0), value=True)
        total = self.chances.gather(1, order).cumsum(1)
        before = (F.pad(total, (1, -1)) * starts).cummax(1).values
        chance, best = (total - before).max(1)
        written = self.chances[:, -1] < 0.5
        value = torch.where(written, values.gather(1, best[:, None])[:, 0], self.values[:, -1])
        return value, torch.where(written, chance.clamp(0, 1), torch.nan)

    def median_log(self) -> Tensor:
        logs, order = log_size(self.values).sort(1)
        below = (self.chances.gather(1, order).cumsum(1) < 0.5).sum(1, keepdim=True)
        return logs.gather(1, below)[:, 0]

    def mean_log(self) -> Tensor:
        return (log_size(self.values) * self.chances).sum(1)


class Pointers(nn.Module):
    """The logits [B, P, R * T] of the rules: from what stands at j, from the rule, and from j's distance."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sizes = [RULES * KEY_SIZE, RULES, 2 * TERMS - 1]
        self.queries = Linear(2 * width, sum(self.sizes))
        self.keys = Linear(width, RULES * KEY_SIZE)

    def forward(self, thoughts: Tensor, states: Tensor, at: Tensor) -> Tensor:
        queries, rules, lags = self.queries(thoughts).split(self.sizes, -1)
        keys = self.keys(states).unflatten(-1, (RULES, -1))
        matches = torch.einsum("bprk,btrk->bprt", queries.unflatten(-1, (RULES, -1)) / KEY_SIZE**0.5, keys)
        lags = lags.gather(2, places(at) - at[..., None] + TERMS - 1)
        return (matches + rules[..., None] + lags[:, :, None]).flatten(2)


class ExactHead(nn.Module):
    def __init__(self, width: int, most_hidden: int, pointers: bool, ratios: bool = False) -> None:
        """The loss counts at most `most_hidden` places of a row, so that its shapes are fixed."""
        super().__init__()
        self.most_hidden = most_hidden
        self.think = Linear(width, 2 * width)
        self.offsets = Linear(2 * width, OFFSET_WAYS + 1)
        self.pointers = Pointers(width) if pointers else None
        self.ratios = Linear(2 * width, RATIO_WAYS) if ratios else None

    def forward(self, encoded: Encoded, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's last `count` hidden places [B, P], their ways' values, and [B, P, K + 1] logits."""
        at = last_hidden(encoded.view, count)
        values, usable = ways(encoded.view, at, self.pointers is not None, self.ratios is not None)
        thoughts = F.gelu(self.think(_pick(encoded.states, at)))
        offsets, none = self.offsets(thoughts).split([OFFSET_WAYS, 1], -1)
        rules = [self.pointers(thoughts, encoded.states, at)] if self.pointers else []
        if self.ratios:
            rules.append(self.ratios(thoughts) + RATIO_START)
        logits = torch.cat([offsets, *rules, none], -1).float()
        return at, values, torch.where(F.pad(usable, (0, 1), value=True), logits, NEVER)

    def loss(self, encoded: Encoded, terms: Tensor) -> Tensor:
        at, values, logits = self(encoded, self.most_hidden)
        right = (values == terms.gather(1, at)[..., None]) & (logits[..., :-1] > NEVER)
        right = torch.cat([right, ~right.any(-1, keepdim=True)], -1)
        surprise = -(logits.softmax(-1) * right).sum(-1).clamp_min(1e-30).log()
        counted = encoded.view.hidden.gather(1, at)
        return LOSS_WEIGHT * (surprise * counted).sum() / counted.sum().clamp_min(1)

    def belief(self, encoded: Encoded, estimates: Tensor) -> Belief:
        """For every hidden place, in reading order. `estimates` [B, T] are the regression's values."""
        hidden = encoded.view.hidden
        at, values, logits = self(encoded, int(hidden.sum(1).max()))
        rows, ranks = hidden.gather(1, at).flip(1).nonzero(as_tuple=True)
        ranks = at.shape[1] - 1 - ranks
        values = torch.cat([values[rows, ranks], estimates[hidden][:, None]], 1)
        return Belief(values, logits[rows, ranks].softmax(-1))

"""Positions that follow an expression's parts, in the place of a count from its start.

Counted from the start, a term's place depends on the digits of every term before it, and differs between an
integrand and its antiderivative. So here a token is placed by how many x's come before it and how far behind
the last one is, and an integrand's digit also by how far its number still runs. A term then looks the same
wherever it stands, and what is learned on short sums carries over to long ones.

Shapes: T tokens, of one or more sequences end to end, D the width.
"""

import torch
from torch import Tensor, nn

from core.integration.encodings.base import Encoding

SEGMENTS = 16
OFFSETS = 48
PLACES = 8


class Landmarks(nn.Module):
    def __init__(self, encoding: Encoding, width: int, looks_ahead: bool) -> None:
        super().__init__()
        (self.variable,) = encoding.encode("x")
        self.first_tail = encoding.first_tail
        self.segments = nn.Embedding(SEGMENTS, width)
        self.offsets = nn.Embedding(OFFSETS, width)
        self.places = nn.Embedding(PLACES, width) if looks_ahead else None

    def reset_parameters(self) -> None:
        for table in self.parameters():
            nn.init.normal_(table, std=0.5)

    def forward(self, ids: Tensor, positions: Tensor, last: bool = False) -> Tensor:
        """[..., T, D], from the `ids` [..., T] and their `positions` in their sequences."""
        index = torch.arange(ids.shape[-1], device=ids.device)
        is_variable, is_first = ids == self.variable, positions == 0
        before = is_variable.cumsum(-1) - is_variable.long()
        segments = before - (before * is_first).cummax(-1).values
        offsets = index - (index * (is_first | is_variable.roll(1, -1))).cummax(-1).values
        if last:
            segments, offsets = segments[..., -1], offsets[..., -1]
        x = self.segments(segments % SEGMENTS) + self.offsets(offsets.clamp(max=OFFSETS - 1))
        if self.places is None:
            return x
        tails_ahead = index - (index * (ids.roll(-1, -1) < self.first_tail).flip(-1)).cummax(-1).values
        return x + self.places(tails_ahead.flip(-1).clamp(max=PLACES - 1))

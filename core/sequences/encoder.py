"""The encoder that all tasks share.

Shapes: B sequences, T = 50 places, D the model's width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from core.layers.dropout import Dropout
from core.layers.layout import Layout
from core.layers.linear import Linear
from core.layers.positions import Sinusoids
from core.layers.transformer import Encoder
from core.sequences.batch import View
from core.sequences.data.arrays import TERMS
from core.sequences.features import FEATURES, GROUPS, PaperFeatures
from core.sequences.settings import ModelSettings

FLAT = TERMS * FEATURES
SHAPE = ("layers", "heads", "ff", "width", "pre_norm", "positions", "features")
"""The settings that trained weights are tied to."""


@dataclass(frozen=True)
class Encoded:
    view: View
    states: Tensor
    """[B, T, D], zero at padding."""
    narrow: Tensor
    """[B, T, 20], for the flat heads. The states themselves in a model that has no such head."""

    def split(self, sizes: list[int]) -> list["Encoded"]:
        views = zip(*(tensor.split(sizes) for tensor in vars(self.view).values()), strict=True)
        parts = zip(views, self.states.split(sizes), self.narrow.split(sizes), strict=True)
        return [Encoded(View(*view), states, narrow) for view, states, narrow in parts]


class LearnedPositions(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(TERMS, width))

    def reset_parameters(self) -> None:
        # Waves of 1 to 24 periods over the sequence, so that "n places back" is a rotation from the start.
        width = self.table.shape[1]
        cycles = torch.arange(width) // 2 % 24 + 1
        phases = torch.outer(torch.arange(TERMS), cycles / (TERMS + 10)) + torch.arange(width) % 2 / 4
        with torch.no_grad():
            self.table.copy_((phases * 2 * torch.pi).sin() / 2)


class SequenceEncoder(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.width
        groups = [GROUPS[name]() for name in settings.features]
        self.paper_features = PaperFeatures()
        self.groups = nn.ModuleList(groups)
        self.embed = nn.Linear(FEATURES, width)
        if groups:
            self.embed_groups = Linear(sum(group.size for group in groups), width, bias=False)
        self.positions = (
            LearnedPositions(width) if settings.positions == "learned" else Sinusoids(TERMS, width)
        )
        self.dropout = Dropout(settings.dropout)
        self.stack = Encoder(
            **settings.model_dump(include={"layers", "heads", "ff", "width", "dropout", "pre_norm"})
        )
        # Without a bias, so that padding stays zero.
        self.narrow = Linear(width, FEATURES, bias=False)
        self.has_flat_heads = "flat" in (settings.term_head, settings.sequence_head)
        self.narrow.requires_grad_(self.has_flat_heads)

    def forward(self, view: View) -> Encoded:
        # In float32: bf16 would keep only two decimals of a log.
        with torch.autocast(view.terms.device.type, enabled=False):
            x = self.embed(self.paper_features(view)) + self.positions.table
        if self.groups:
            x = x + self.embed_groups(torch.cat([group(view) for group in self.groups], -1))
        layout = Layout(view.lengths, TERMS)
        states = layout.unpack(self.stack(self.dropout(layout.pack(x)), layout))
        return Encoded(view, states, self.narrow(states) if self.has_flat_heads else states)

"""A term's inputs: the paper's 20 features (Appendix B), and further groups that a study can add.

Everything is computed from a `View`, so nothing can depend on a hidden term. Integer arithmetic is exact,
and the features are float32.

Shapes: B sequences, T = 50 places.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.sequences.arithmetic import Flanks, differences, log_size, relative_size, signed_log
from core.sequences.batch import View, places
from core.sequences.data.arrays import TERMS
from core.sequences.settings import FeatureGroup

DIGITS = 15
FEATURES = DIGITS + 5
LOG_SCALE = 4.0
"""About the spread of the logs in the corpus."""


class PaperFeatures(nn.Module):
    """Position, sign, |n| / max, log10(1 + |n|), the digits from the units up, and the mask."""

    size = FEATURES
    powers: Tensor
    scales: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("powers", 10 ** torch.arange(DIGITS), persistent=False)
        scales = torch.tensor([TERMS, 1, 1, LOG_SCALE / 4, *[18] * DIGITS, 1])
        self.register_buffer("scales", 1 / scales, persistent=False)

    def unscaled(self, view: View) -> Tensor:
        terms = view.terms
        first = [places(terms) * view.visible, terms < 0, relative_size(terms), log_size(terms)]
        digits = terms.abs()[..., None] // self.powers % 10
        return torch.cat([torch.stack(first, -1), digits, view.hidden[..., None]], -1)

    def forward(self, view: View) -> Tensor:
        return self.unscaled(view) * self.scales


class Neighbours(nn.Module):
    """The interpolated log, and how far the logs at the nearest places lie from it."""

    reach = 4
    size = 2 * (2 * reach + 1) + 2

    def forward(self, view: View) -> Tensor:
        logs = Flanks.of(view).between(log_size(view.terms))
        around, seen = (
            F.pad(values, (self.reach, self.reach)).unfold(1, 2 * self.reach + 1, 1)
            for values in (logs, view.visible)
        )
        centre = logs[..., None]
        # asinh spreads out the small gaps of slowly growing sequences.
        gaps = ((around - centre) * 10).asinh() * seen / 2
        return torch.cat([centre / LOG_SCALE, centre.clamp_max(2), gaps, seen * 0.5], -1)


class Circles(nn.Module):
    """Integers [...] to the sine and cosine of their residues [..., 2 * moduli]."""

    moduli: Tensor

    def __init__(self, moduli: Sequence[int]) -> None:
        super().__init__()
        self.size = 2 * len(moduli)
        self.register_buffer("moduli", torch.tensor(moduli), persistent=False)

    def forward(self, values: Tensor, known: Tensor) -> Tensor:
        angles = values[..., None] % self.moduli / self.moduli * math.tau
        return torch.cat([angles.sin(), angles.cos()], -1) * (known[..., None] * 0.5)


class Residues(Circles):
    """The term modulo small primes and prime powers."""

    def __init__(self) -> None:
        super().__init__((2, 3, 4, 5, 7, 8, 9, 11, 13, 16, 17, 19, 23, 25, 27, 32, 49, 64, 101, 256))

    def forward(self, view: View) -> Tensor:  # type: ignore[override]
        return super().forward(view.terms, view.visible)


class Differences(nn.Module):
    """The first four differences: their signed logs, whether they are zero, and a few residues."""

    order = 4

    def __init__(self) -> None:
        super().__init__()
        self.circles = Circles((2, 3, 5, 8, 21, 64))
        self.size = self.order * (3 + self.circles.size)

    def forward(self, view: View) -> Tensor:
        values, known = (part[:, 1:].mT for part in differences(view, self.order))
        plain = torch.stack([signed_log(values).asinh() * known, (values == 0) & known, known * 0.5], -1)
        return torch.cat([plain, self.circles(values, known)], -1).flatten(2)


class Repeats(nn.Module):
    """Whether the term and its first three differences equal those 1 to 24 places back."""

    order, lags = 3, 24
    size = (order + 1) * lags

    def forward(self, view: View) -> Tensor:
        values, known = differences(view, self.order)
        earlier, seen = (F.pad(part, (self.lags, -1)).unfold(2, self.lags, 1) for part in (values, known))
        verdicts = torch.where(earlier == values[..., None], 0.6, -0.1) * (seen & known[..., None])
        return verdicts.transpose(1, 2).flatten(2)


GROUPS: dict[FeatureGroup, type[Neighbours | Residues | Differences | Repeats]] = {
    "neighbours": Neighbours,
    "residues": Residues,
    "differences": Differences,
    "repeats": Repeats,
}

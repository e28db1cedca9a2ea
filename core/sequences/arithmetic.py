"""Arithmetic on partly hidden sequences, for features, heads and baselines.

Shapes: B sequences, T = 50 places, O orders of differences.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from core.sequences.batch import View, places
from core.sequences.data.arrays import TERMS


def log_size(values: Tensor) -> Tensor:
    return (values.abs() + 1).float().log10()


def signed_log(values: Tensor) -> Tensor:
    return log_size(values) * values.sign()


def relative_size(terms: Tensor) -> Tensor:
    """|n| / max |n| over each row."""
    sizes = terms.abs()
    return sizes / sizes.amax(-1, keepdim=True).clamp_min(1)


def shifted(values: Tensor, by: int = 1) -> Tensor:
    """What stood `by` places earlier, or later if that is negative. Zero beyond the ends."""
    return F.pad(values, (by, -by))


def differences(view: View, order: int, step: int = 1) -> tuple[Tensor, Tensor]:
    """[B, O, T] twice: the differences of order 0 to `order`, and whether all their terms are visible.

    They look back, or ahead with `step` -1.
    """
    values, known = [view.terms], [view.visible]
    for _ in range(order):
        values.append(values[-1] - shifted(values[-1], step))
        known.append(known[-1] & shifted(known[-1], step))
    return torch.stack(values, 1), torch.stack(known, 1)


class Flanks(NamedTuple):
    """For each place, the nearest visible places on either side. At an end, both are on the other side."""

    left: Tensor
    right: Tensor
    way: Tensor
    """How far along from left to right the place is, from 0 to 1."""

    @classmethod
    def of(cls, view: View) -> "Flanks":
        at = places(view.terms)
        left = torch.where(view.visible, at, -1).cummax(1).values
        right = torch.where(view.visible, at, TERMS).flip(1).cummin(1).values.flip(1)
        left = torch.where(left < 0, right, left).clamp_max(TERMS - 1)
        right = torch.where(right == TERMS, left, right)
        return cls(left, right, ((at - left) / (right - left).clamp_min(1)).clamp(0, 1))

    def between(self, values: Tensor) -> Tensor:
        """[B, T]: linear interpolation of the visible `values`."""
        return torch.lerp(
            values.gather(1, self.left), values.gather(1, self.right), self.way.to(values.dtype)
        )


def interpolated_logs(view: View) -> Tensor:
    return Flanks.of(view).between(log_size(view.terms))

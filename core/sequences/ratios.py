"""Ways of writing a term from the ratios and products of those before it, for the exact head.

The first way keeps the ratio of the last two terms: a(n-1)^2 / a(n-2). Each further way lets the term depend
on one more thing, such as a(n-2) or n*a(n-1), with the weights that the latest terms had. Its value is then
a ratio of two sums of products, which one step of an elimination gives. A way applies if it also gives one
term that it wasn't made from. The arithmetic is modulo a prime, so that it is exact at fixed shapes.

Shapes: B sequences, T = 50 places, F families, C things that a term depends on.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from core.sequences.batch import View, places

PRIME = 2**51 + 21
"""Over twice the largest term, and small enough for a float to give the quotient of a product."""
MAX_GROWTH = 1000
ONE = None

# Each thing is n^degree * a(n - lag), as (lag, degree). n is 0 at the hidden place, so lag 0 is known there.
FAMILIES = (
    ((1, 0), (ONE, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0), (8, 0), (9, 0)),
    ((1, 0), (1, 1), (0, 1), (2, 0), (2, 1), (3, 0), (3, 1), (4, 0), (4, 1), (ONE, 0)),
    ((1, 0), (1, 1), (0, 1), (1, 2), (0, 2), (2, 0), (2, 1), (2, 2), (1, 3), (0, 3)),
)
THINGS = len(FAMILIES[0])
RATIO_WAYS = len(FAMILIES) * THINGS
MAX_LAG = max(lag or 0 for family in FAMILIES for lag, _ in family)


def ratio_ways(view: View, at: Tensor) -> tuple[Tensor, Tensor]:
    """[B, P, F * C] twice, as `exact.ways`. Only the place after the most visible terms in a row has any."""
    index = places(view.terms)
    runs = index - 1 - F.pad(torch.where(view.visible, -1, index).cummax(1).values, (1, -1), value=-1)
    run, place = (runs * view.hidden).max(1, keepdim=True)
    back = torch.arange(THINGS + 2 + MAX_LAG, device=at.device)
    earlier = view.terms.gather(1, (place - back).clamp_min(0))
    values, confirmed = _extrapolate(_equations(earlier))
    # A value that isn't whole has a residue of any size, and so seldom one near the terms'.
    confirmed &= values.abs() <= MAX_GROWTH * (earlier[:, :THINGS].abs().amax(1, keepdim=True) + 1)
    needs = (
        count + 1 + max(lag or 0 for lag, _ in family[:count])
        for family in FAMILIES
        for count in range(1, THINGS + 1)
    )
    usable = confirmed & torch.cat([run >= need for need in needs], 1)
    return values[:, None].expand(-1, at.shape[1], -1), usable[:, None] & (at == place)[..., None]


def _equations(earlier: Tensor) -> Tensor:
    """[B, F, C + 2, C + 1], from the terms from the hidden one back. That one's row is last.

    A row holds the things at one place, and then its term.
    """
    rows = THINGS + 2
    n = torch.arange(rows, device=earlier.device)

    def column(lag: int | None, degree: int) -> Tensor:
        terms = torch.ones_like(earlier[:, :rows]) if lag is None else earlier[:, lag : lag + rows]
        return terms * n**degree if degree else terms

    columns = [column(*thing) for family in FAMILIES for thing in (*family, (0, 0))]
    return (torch.stack(columns, 1) % PRIME).unflatten(1, (len(FAMILIES), -1)).mT.roll(-1, 2)


def _extrapolate(rows: Tensor) -> tuple[Tensor, Tensor]:
    """[B, F * C] twice: the hidden term from the first 1 to C things, and whether the next row agrees."""
    scale = torch.ones_like(rows[..., 0, 0])
    tops, bottoms, agreements = [], [], []
    for _ in range(THINGS):
        pivot = rows[..., :1, :1]
        rows = (_product(rows[..., 1:, 1:], pivot) - _product(rows[..., 1:, :1], rows[..., :1, 1:])) % PRIME
        scale = _product(scale, pivot[..., 0, 0])
        tops.append(-rows[..., -1, -1])
        bottoms.append(scale)
        agreements.append(rows[..., 0, -1] == 0)
    top, bottom, agrees = (torch.stack(part, -1).flatten(1) for part in (tops, bottoms, agreements))
    values = _product(top, _inverse(bottom))
    return torch.where(values > PRIME // 2, values - PRIME, values), agrees & (bottom != 0)


def _product(first: Tensor, second: Tensor) -> Tensor:
    """Both products overflow, and their difference doesn't."""
    quotient = (first.double() / PRIME * second).long()
    return (first * second - quotient * PRIME) % PRIME


def _inverse(values: Tensor) -> Tensor:
    """By Fermat's little theorem."""
    result = values
    for digit in f"{PRIME - 2:b}"[1:]:
        result = _product(result, result)
        if digit == "1":
            result = _product(result, values)
    return result

"""Variants of OEIS's training sequences, which are too few to train on for long.

A sequence's differences or sums are often another entry of OEIS. So a variant is dropped if it has 20
consecutive terms in common with any sequence of an evaluation split.

Shapes: N sequences, T = 50 places.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from core.sequences.data.arrays import TERM_LIMIT, TERMS, load_long_terms, load_splits

OVERLAP = 20
MULTIPLIER = 0x2545F4914F6CDD1D
Draw = Callable[[int, int], Tensor]
"""[N, 1] random integers from `low` to `high`, both included."""

# No change may multiply a size by more than 9,000, or it could overflow.
CHANGES: tuple[Callable[[Tensor, Tensor, Draw], Tensor], ...] = (
    lambda terms, index, draw: terms,
    lambda terms, index, draw: terms,
    lambda terms, index, draw: terms + draw(-9, 9),
    lambda terms, index, draw: terms * draw(2, 9) + draw(-3, 3) * draw(0, 1),
    lambda terms, index, draw: terms.diff(prepend=torch.zeros_like(terms[:, :1])),
    lambda terms, index, draw: terms.cumsum(1),
    lambda terms, index, draw: terms + (index + draw(0, 1)) * draw(-2, 3),
    lambda terms, index, draw: terms * (index + draw(0, 1)),
    lambda terms, index, draw: terms + terms.roll(1, 0) * (2 * draw(0, 3).sign() - 1),
    lambda terms, index, draw: torch.where(draw(0, 1) == 1, terms % draw(2, 12), terms // draw(2, 5)),
)


def variants(folder: Path, count: int, seed: int, device: str) -> Tensor:
    """[at most count * N, T], from the data stage's folder."""
    splits = load_splits(folder)
    held_out = [part.terms for name, part in splits.items() if not name.endswith("train")]
    forbidden = torch.cat([window_keys(torch.from_numpy(terms).to(device)) for terms in held_out]).unique()
    terms, lengths = (torch.from_numpy(array).to(device) for array in load_long_terms(folder))
    generator = torch.Generator(device).manual_seed(seed)
    kept = []
    for _ in range(count):
        drawn = _draw_variants(terms, lengths, generator)
        keys = window_keys(drawn)
        leaks = forbidden[torch.searchsorted(forbidden, keys).clamp_max(len(forbidden) - 1)] == keys
        kept.append(drawn[~leaks.any(1) & (drawn.abs() < TERM_LIMIT).all(1)])
    return torch.cat(kept)


def window_keys(terms: Tensor) -> Tensor:
    """A hash of every run of 20 terms. Two runs that collide cost a variant, and no more."""
    keys = torch.zeros_like(terms[:, OVERLAP - 1 :])
    for start in range(OVERLAP):
        keys.mul_(MULTIPLIER).add_(terms[:, start : start + keys.shape[1]])
    return keys


def _draw_variants(terms: Tensor, lengths: Tensor, generator: torch.Generator) -> Tensor:
    """One variant of each row of `terms`, which may be longer than T."""
    index = torch.arange(TERMS, device=terms.device)
    order = torch.randperm(len(terms), generator=generator, device=terms.device)
    parts = []
    for change, rows in zip(CHANGES, order.tensor_split(len(CHANGES)), strict=True):

        def draw(low: int, high: int, size: int = len(rows)) -> Tensor:
            return torch.randint(low, high + 1, (size, 1), generator=generator, device=terms.device)

        # Many rules depend on the index, so a third of the windows keep theirs.
        start = draw(0, 2**30) % (lengths[rows, None] - TERMS + 1) * draw(0, 2).sign()
        parts.append(change(terms[rows].gather(1, start + index), index, draw))
    return torch.cat(parts)

"""The kernels' dropout masks in plain PyTorch: Philox 4x32-10 (Salmon et al., 2011). Slow, and for checks."""

import torch
from torch import Tensor

WORD = 2**32 - 1
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def draws(seed: Tensor, rows: Tensor, columns: int) -> Tensor:
    """[*rows.shape, columns] 16-bit numbers, as `kernels.masks.survivors` draws them."""
    groups = torch.arange(-(-columns // 8), device=rows.device)
    a, b = torch.broadcast_tensors(rows[..., None], groups)
    c = d = torch.zeros_like(a)
    low, high = seed & WORD, seed >> 32
    for _ in range(10):
        # A product may overflow into the sign, which leaves its bits as they are.
        first, second = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (
            (second >> 32 & WORD) ^ b ^ low,
            second & WORD,
            (first >> 32 & WORD) ^ d ^ high,
            first & WORD,
        )
        low, high = (low + KEY_STEPS[0]) & WORD, (high + KEY_STEPS[1]) & WORD
    halves = [half.int() for word in (a, c, b, d) for half in (word & 0xFFFF, word >> 16)]
    return torch.stack(halves, -1).flatten(-2)[..., :columns]

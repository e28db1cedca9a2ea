"""Holds decoding to sequences that spell one whole prefix expression within the length allowed.

Two things about a sequence decide what may follow: how many operands it still owes, and its last token.

Shapes: R sequences, V the vocabulary.
"""

import torch
from torch import Tensor

from core.integration.encodings.base import END, Encoding
from core.integration.expressions.tree import ARITY


class Grammar:
    def __init__(self, encoding: Encoding, device: torch.device) -> None:
        ids = torch.arange(encoding.size, device=device)
        changes = [0, *(ARITY[word] - 1 for word in encoding.words[1:])]
        self.change = torch.tensor(changes + [-1] * encoding.heads + [0] * encoding.tails, device=device)
        """[V]: what a token adds to the operands owed, of which an empty sequence owes one."""
        self._in_number = ids >= encoding.first_head
        self._is_tail = ids >= encoding.first_tail
        self._needs_tail = self._in_number & ~self._is_tail & bool(encoding.tails)
        self._is_end = ids == END

    def allowed(self, owed: Tensor, last: Tensor, room: int) -> Tensor:
        """[R, V], from `owed` and the `last` ids [R]. `room` tokens fit between the next one and `END`."""
        owed, last = owed[:, None], last[:, None]
        between_numbers = ~self._needs_tail[last]
        in_order = torch.where(self._is_tail, self._in_number[last], between_numbers & (owed > 0))
        # An operand takes one token at least.
        fits = owed + (self.change + self._needs_tail) <= room
        return torch.where(self._is_end, between_numbers & (owed == 0), in_order & fits)

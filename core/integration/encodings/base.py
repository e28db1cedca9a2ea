"""What every encoding shares: operators and symbols are one entry each, and only numbers differ."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from core.errors import InputError
from core.integration.expressions.tree import ARITY, Token

END = 0
"""Ends every sequence, and is the decoder's first input."""


class Encoding(ABC):
    """A number is one head and then, if the encoding has tails at all, one or more tails.

    The vocabulary is `END`, the operators and symbols, the heads, and the tails, in that order.
    """

    heads: ClassVar[int]
    tails: ClassVar[int] = 0
    largest: ClassVar[int]
    """The largest size of a number that can be written."""
    has_values: ClassVar[bool] = False
    """Whether a number travels beside its token as a real value, which the model has to regress."""

    def __init__(self) -> None:
        self.words = ("", *ARITY)
        self.first_head = len(self.words)
        self.first_tail = self.first_head + self.heads
        self.size = self.first_tail + self.tails
        self._ids = {word: index for index, word in enumerate(self.words)}

    @abstractmethod
    def spell(self, number: int) -> tuple[int, Sequence[int]]:
        """A number's head and tails, each counted from 0."""

    @abstractmethod
    def read(self, head: int, tails: Sequence[int], value: float) -> int:
        """The inverse of `spell`. `value` is what stood beside the head."""

    def encode(self, token: Token) -> list[int]:
        if isinstance(token, str):
            return [self._ids[token]]
        if abs(token) > self.largest:
            raise InputError(
                f"a number is too large for this model's encoding, which ends at {self.largest:,}"
            )
        head, tails = self.spell(token)
        return [self.first_head + head, *(self.first_tail + tail for tail in tails)]

    def decode(self, ids: Sequence[int], values: Sequence[float]) -> list[Token] | None:
        """The tokens up to `END`, or None where a number is misspelt."""
        tokens: list[Token] = []
        start = 0
        while start < len(ids) and ids[start] != END:
            end = start + 1
            while end < len(ids) and ids[end] >= self.first_tail:
                end += 1
            tails = [tail - self.first_tail for tail in ids[start + 1 : end]]
            if ids[start] < self.first_head and not tails:
                tokens.append(self.words[ids[start]])
            elif self.first_head <= ids[start] < self.first_tail and bool(tails) == bool(self.tails):
                tokens.append(self.read(ids[start] - self.first_head, tails, values[start]))
            else:
                return None
            start = end
        return tokens

"""A sign, then decimal digits with the most significant first."""

from collections.abc import Sequence

from core.integration.encodings.base import Encoding
from core.integration.expressions.tree import MAX_DIGITS


class Digits(Encoding):
    largest = 10**MAX_DIGITS
    heads = 2
    tails = 10

    def spell(self, number: int) -> tuple[int, Sequence[int]]:
        rest, digits = abs(number), []
        while rest:
            rest, digit = divmod(rest, self.tails)
            digits.append(digit)
        return int(number < 0), digits[::-1] or [0]

    def read(self, head: int, tails: Sequence[int], value: float) -> int:
        size = 0
        for digit in tails:
            size = size * self.tails + digit
        return -size if head else size

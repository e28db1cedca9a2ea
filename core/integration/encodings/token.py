"""The paper's base model: every number is an entry of the vocabulary."""

from collections.abc import Sequence

from core.integration.encodings.base import Encoding


class WholeNumbers(Encoding):
    largest = 3000
    heads = 2 * largest + 1

    def spell(self, number: int) -> tuple[int, Sequence[int]]:
        return number + self.largest, ()

    def read(self, head: int, tails: Sequence[int], value: float) -> int:
        return head - self.largest

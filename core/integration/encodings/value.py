"""The paper's "digit encoding": one token for all numbers, with the number itself beside it."""

from collections.abc import Sequence

from core.integration.encodings.base import Encoding


class Values(Encoding):
    largest = 2**24  # Past this, float32 skips whole numbers.
    heads = 1
    has_values = True

    def spell(self, number: int) -> tuple[int, Sequence[int]]:
        return 0, ()

    def read(self, head: int, tails: Sequence[int], value: float) -> int:
        return round(value)

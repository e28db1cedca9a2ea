"""A sign, then decimal digits from the units up, so that a digit's place is known when it is written."""

from collections.abc import Sequence

from core.integration.encodings.digits import Digits


class UnitsFirst(Digits):
    def spell(self, number: int) -> tuple[int, Sequence[int]]:
        sign, digits = super().spell(number)
        return sign, digits[::-1]

    def read(self, head: int, tails: Sequence[int], value: float) -> int:
        return super().read(head, tails[::-1], value)

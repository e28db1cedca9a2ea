"""The rules of sequences as text."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

Number = int | Fraction


def sum_text(parts: Iterable[tuple[Number, str]]) -> str:
    """`2*a - b + 3`, from each weight and what it multiplies, which is empty for a constant."""
    text = ""
    for weight, name in parts:
        if weight:
            factors = [name] if name and abs(weight) == 1 else [str(abs(weight)), name]
            text += (" - " if weight < 0 else " + ") + "*".join(filter(None, factors))
    return "-" + text[3:] if text.startswith(" - ") else text[3:] or "0"


def polynomial_text(coefficients: Sequence[Number]) -> str:
    """In n, from its coefficients by rising degree."""
    powers = ["", "n", *(f"n^{degree}" for degree in range(2, len(coefficients)))]
    return sum_text(reversed(list(zip(coefficients, powers, strict=False))))

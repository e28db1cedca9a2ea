"""Random trees written as arithmetic: `one_of(x, x + 1) ** one_of(2, 3)` draws one of four."""

from bisect import bisect
from collections.abc import Callable
from itertools import accumulate
from random import Random
from typing import TypeAlias

from core.integration.expressions import polynomial
from core.integration.expressions.tree import Expr, substitute

Part: TypeAlias = "Draw | int"


def _operator(sign: str, reflected: bool = False) -> Callable[["Draw", Part], "Draw"]:
    def apply(self: "Draw", other: Part) -> "Draw":
        left, right = (_sampler(other), self.sample) if reflected else (self.sample, _sampler(other))
        return Draw(lambda random: (sign, left(random), right(random)))

    return apply


class Draw:
    """A distribution of trees. Each mention of it is drawn afresh."""

    def __init__(self, sample: Callable[[Random], Expr]) -> None:
        self.sample = sample

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __pow__, __rpow__ = _operator("^"), _operator("^", True)

    def __neg__(self) -> "Draw":
        return -1 * self

    def __call__(self, inner: "Draw") -> "Draw":
        """With one draw of `inner` in the place of every x."""
        return Draw(lambda random: substitute(self.sample(random), inner.sample(random)))

    def expanded(self) -> "Draw":
        return Draw(lambda random: polynomial.to_tree(polynomial.expand(self.sample(random))))


def _sampler(part: Part) -> Callable[[Random], Expr]:
    return part.sample if isinstance(part, Draw) else lambda random: part


def fixed(expr: Expr) -> Draw:
    return Draw(lambda random: expr)


def one_of(*choices: "Part | tuple[float, Part]") -> Draw:
    """A choice is a part, with weight 1, or a weight and a part."""
    weighted = [choice if isinstance(choice, tuple) else (1, choice) for choice in choices]
    bounds = list(accumulate(weight for weight, _ in weighted))
    samplers = [_sampler(part) for _, part in weighted]
    return Draw(lambda random: samplers[bisect(bounds, random.random() * bounds[-1])](random))

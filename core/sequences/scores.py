"""Scores as ratios of sums, so that those of two splits can be mixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Score:
    total: float
    weight: float
    items: int
    """The sequences behind it. A score of none isn't reported."""

    @classmethod
    def mean(cls, values: Tensor, counted: Tensor | None = None) -> "Score":
        """The mean of `values` [items, ...] where `counted` is true."""
        if counted is None:
            return cls(values.double().sum().item(), values.numel(), len(values))
        items = counted.reshape(len(counted), -1).any(1).sum()
        return cls(values[counted].double().sum().item(), counted.sum().item(), int(items))

    @property
    def value(self) -> float:
        """0 for an F1 with nothing true and nothing predicted."""
        return self.total / self.weight if self.weight else 0.0


Scores = dict[str, Score]


def mixed(parts: Sequence[tuple[Mapping[str, Score], float]]) -> Scores:
    """The scores of several samples together, each counted as many times as is given with it."""
    together: Scores = {}
    for scores, times in parts:
        for name, score in scores.items():
            old = together.get(name, Score(0, 0, 0))
            together[name] = Score(
                old.total + times * score.total, old.weight + times * score.weight, old.items + score.items
            )
    return together

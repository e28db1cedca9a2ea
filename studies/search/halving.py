"""Asynchronous successive halving, as a function of the values seen so far.

Optuna's pruner forgets its rungs when a study is rebuilt, and refuses several objectives. Here a trial
pauses at each rung, holding no worker, and goes on as soon as it is among the best that have got there.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from core.workload import Direction
from studies.spec.model import EarlyStopping
from studies.store.manifest import Trial


def rung_step(rule: EarlyStopping, rung: int) -> int:
    return rule.after * rule.reduction**rung


def values_at_rungs(rule: EarlyStopping, curve: Sequence[tuple[int, float]]) -> list[float]:
    """At each rung that a curve has reached, its first value from there on."""
    values: list[float] = []
    for step, value in sorted(curve):
        while step >= rung_step(rule, len(values)):
            values.append(value)
    return values


def promotions(
    rule: EarlyStopping, direction: Direction, trials: Sequence[Trial], last_call: bool
) -> Iterator[Trial]:
    """The paused trials that deserve to go on, the furthest first.

    Rounding up on the `last_call`, when no more trials will come, sees one through to the end.
    """
    rungs = defaultdict(list)
    for trial in trials:
        for step, value in trial.rungs.items() if trial.state != "failed" else ():
            rungs[step].append((value if direction == "min" else -value, trial.number, trial))
    for step, entries in sorted(rungs.items(), reverse=True):
        places = (math.ceil if last_call else math.floor)(len(entries) / rule.reduction)
        for *_, trial in sorted(entries)[:places]:
            if trial.state == "pruned" and step == max(trial.rungs):
                yield trial

"""Calls an Optuna objective with a real `Trial`, whose values and pruning come from the worker."""

from collections.abc import Callable, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution

from studies.process.run import RunHandle
from studies.process.values import VALUE, Values, as_numbers, as_values


def _plain(choice: Any) -> Any:
    """As a study file could write it."""
    if isinstance(choice, list | tuple):
        return [_plain(item) for item in choice]
    choice = (
        choice.item() if hasattr(choice, "dtype") and hasattr(choice, "item") and not choice.ndim else choice
    )
    if choice is None or isinstance(choice, str | int | float):
        return choice
    return getattr(choice, "__name__", None) or str(choice)


class _Trial(optuna.Trial):
    def __init__(self, run: RunHandle, number: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(
            sampler=optuna.samplers.RandomSampler(), pruner=optuna.pruners.NopPruner()
        )
        super().__init__(study, study.ask()._trial_id)
        self._run, self._number = run, number

    @property
    def number(self) -> int:
        return self._number

    def _suggest(self, name: str, distribution: BaseDistribution) -> Any:
        trial = self._cached_frozen_trial
        if name not in trial.params:
            trial.params[name], trial.distributions[name] = self._value_of(name, distribution), distribution
        return trial.params[name]

    def _value_of(self, name: str, distribution: Any) -> Any:
        if isinstance(distribution, CategoricalDistribution):
            choices = [_plain(choice) for choice in distribution.choices]
            value = self._run.suggest(name, {"choices": choices})
            return distribution.choices[choices.index(value)] if value in choices else value
        if distribution.single():
            return self._run.suggest(name, {"choices": [distribution.low]})
        step = None if distribution.log else distribution.step
        ends = {"low": distribution.low, "high": distribution.high}
        return self._run.suggest(name, ends | {"log": distribution.log, "step": step})

    def report(self, value: float, step: int) -> None:
        super().report(value, step)
        self._run.log(step, **{VALUE: value})

    def should_prune(self) -> bool:
        return self._run.should_prune()


def call_objective(objective: Callable[[optuna.Trial], Any], run: RunHandle, number: int) -> Values:
    """Several numbers are `value_0`, `value_1` and so on. Its numeric user attributes are metrics too."""
    trial = _Trial(run, number)
    returned = objective(trial)
    if isinstance(returned, Sequence) and not isinstance(returned, str):
        values = {
            f"{VALUE}_{place}" if len(returned) > 1 else VALUE: one for place, one in enumerate(returned)
        }
    else:
        values = {VALUE: returned}
    return {**as_numbers(trial.user_attrs), **as_values(values)}

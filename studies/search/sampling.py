"""Optuna's ask and tell. Its study is rebuilt from the trials for each suggestion, so it holds no state."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, NSGAIISampler, QMCSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from studies.reads.digests import canonical, digest
from studies.spec import keys
from studies.spec.model import Dimension, SearchSpec
from studies.store.manifest import Trial

POPULATION = 16
"""Of NSGA-II. Optuna's 50 would leave a usual budget with one generation."""
DIRECTIONS = {"min": optuna.study.StudyDirection.MINIMIZE, "max": optuna.study.StudyDirection.MAXIMIZE}
STATES = {
    "running": TrialState.RUNNING,
    "done": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


class _Sobol(QMCSampler):
    """Trial N is point N of one sequence. Optuna counts points in its own study, which is new each time."""

    def __init__(self, search: SearchSpec, seed: int, number: int) -> None:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            super().__init__(scramble=True, seed=seed)
        self._space, self._number = distributions(search), number

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {key: distribution for key, distribution in self._space.items() if not distribution.single()}

    def _find_sample_id(self, study: optuna.Study, search_space: dict[str, BaseDistribution]) -> int:
        return self._number


def _seed(*parts: Any) -> int:
    return int(digest(list(parts))[:8], 16)


# Seeded by the trial's number too: a rebuilt sampler with one fixed seed would repeat itself.
SAMPLERS: dict[str, Callable[[SearchSpec, str, int], BaseSampler]] = {
    "tpe": lambda search, arm, number: TPESampler(seed=_seed(search.seed, arm, number)),
    "random": lambda search, arm, number: RandomSampler(seed=_seed(search.seed, arm, number)),
    "nsga2": lambda search, arm, number: NSGAIISampler(
        population_size=POPULATION, seed=_seed(search.seed, arm, number)
    ),
    "qmc": lambda search, arm, number: _Sobol(search, _seed(search.seed, arm), number),
}


def _for_optuna(value: Any) -> Any:
    """Its choices can't be lists or mappings."""
    return canonical(value) if isinstance(value, list | dict) else value


def _distribution(dimension: Dimension) -> BaseDistribution:
    low, high, step = dimension.low, dimension.high, dimension.step
    if low is None or high is None:
        return CategoricalDistribution([_for_optuna(choice) for choice in dimension.choices or ()])
    if isinstance(low, int) and isinstance(high, int) and not isinstance(step, float):
        return IntDistribution(low, high, dimension.log, step or 1)
    return FloatDistribution(low, high, dimension.log, step)


def distributions(search: SearchSpec) -> dict[str, BaseDistribution]:
    return {key: _distribution(dimension) for key, dimension in search.space.items()}


def as_optuna(search: SearchSpec, trials: Sequence[Trial], **options: Any) -> optuna.Study:
    """The options go to `optuna.create_study`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    directions = [DIRECTIONS[direction] for direction in search.objective.values()]
    study, space = optuna.create_study(directions=directions, **options), distributions(search)
    study.add_trials(
        optuna.trial.create_trial(
            state=STATES[trial.state],
            values=trial.values if trial.state == "done" else None,
            params={key: _for_optuna(value) for key, value in trial.params.items()},
            distributions={key: space[key] for key in trial.params},
            intermediate_values=trial.rungs if len(directions) == 1 else None,
            system_attrs=trial.sampler_notes,
        )
        for trial in trials
    )
    return study


def suggest(search: SearchSpec, arm: str, config: Mapping[str, Any], trials: Sequence[Trial]) -> Trial:
    study = as_optuna(search, trials, sampler=SAMPLERS[search.sampler](search, arm, len(trials)))
    asked = study.ask()
    params: dict[str, Any] = {}
    for key, dimension in search.space.items():
        if keys.matches(keys.overridden(config, params), dimension.when):
            params[key] = _ask(asked, key, dimension)
    notes = study.get_trials(deepcopy=False)[-1].system_attrs
    return Trial(
        number=len(trials), params=params, sampler_notes={k: v for k, v in notes.items() if "generation" in k}
    )


def _ask(trial: optuna.Trial, key: str, dimension: Dimension) -> Any:
    match _distribution(dimension):
        case IntDistribution(low=low, high=high, log=log, step=step):
            return int(trial.suggest_int(key, low, high, log=log, step=step))
        case FloatDistribution(low=low, high=high, log=log, step=step):
            return float(trial.suggest_float(key, low, high, log=log, step=step))
    choices = {_for_optuna(choice): choice for choice in dimension.choices or ()}
    return choices[trial.suggest_categorical(key, list(choices))]

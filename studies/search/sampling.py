"""Optuna's ask and tell. Its study is rebuilt from the trials for each suggestion, so it holds no state."""

import math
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
        space = self._space or super().infer_relative_search_space(study, trial)
        return {key: distribution for key, distribution in space.items() if not distribution.single()}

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


def _own_distribution(trial: Trial, key: str) -> BaseDistribution:
    return _distribution(Dimension.model_construct(**trial.space[key]))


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
            distributions={key: space.get(key) or _own_distribution(trial, key) for key in trial.params},
            intermediate_values=trial.rungs if len(directions) == 1 else None,
            system_attrs=trial.sampler_notes,
        )
        for trial in trials
    )
    return study


def _next_trial(search: SearchSpec, arm: str, trials: Sequence[Trial]) -> tuple[optuna.Study, optuna.Trial]:
    sampler = SAMPLERS[search.sampler](search, arm, len(trials))
    if isinstance(sampler, NSGAIISampler):
        # It counts only finished trials towards a generation. A pruned one joins as the least fit.
        worst = [math.inf if direction == "min" else -math.inf for direction in search.objective.values()]
        unfit = {"state": "done", "values": worst}
        trials = [trial.model_copy(update=unfit) if trial.state == "pruned" else trial for trial in trials]
    study = as_optuna(search, trials, sampler=sampler)
    asked = study.ask()
    if isinstance(sampler, NSGAIISampler):
        sampler.get_trial_generation(study, study.get_trials(deepcopy=False)[-1])
    return study, asked


def suggest(search: SearchSpec, arm: str, config: Mapping[str, Any], trials: Sequence[Trial]) -> Trial:
    study, asked = _next_trial(search, arm, trials)
    params: dict[str, Any] = {}
    for key, dimension in search.space.items():
        if keys.matches(keys.overridden(config, params), dimension.when):
            params[key] = _ask(asked, key, dimension)
    notes = study.get_trials(deepcopy=False)[-1].system_attrs
    return Trial(
        number=len(trials), params=params, sampler_notes={k: v for k, v in notes.items() if "generation" in k}
    )


def draw(search: SearchSpec, arm: str, trials: Sequence[Trial], key: str, asked: dict[str, Any]) -> Any:
    """One setting of an Optuna objective's next trial. It doesn't depend on the order of the asking."""
    study, trial = _next_trial(search, arm, trials)
    if key not in trial.relative_params:
        study.sampler = SAMPLERS[search.sampler](search, f"{arm}/{key}", len(trials))
    return _ask(trial, key, Dimension.model_construct(**asked))


def is_below_median(search: SearchSpec, trials: Sequence[Trial], curve: Mapping[int, float]) -> bool:
    """What Optuna's default pruner says of a run's values so far."""
    if len(search.objective) > 1:
        return False
    running = optuna.trial.create_trial(state=TrialState.RUNNING, intermediate_values=dict(curve))
    return optuna.pruners.MedianPruner().prune(_frozen_study(search, trials), running)


_last_study: list[tuple[Sequence[Trial], optuna.Study]] = []


def _frozen_study(search: SearchSpec, trials: Sequence[Trial]) -> optuna.Study:
    """A run asks at each of its steps."""
    if not _last_study or _last_study[0][0] is not trials:
        _last_study[:] = [(trials, as_optuna(search, trials))]
    return _last_study[0][1]


def _ask(trial: optuna.Trial, key: str, dimension: Dimension) -> Any:
    match _distribution(dimension):
        case IntDistribution(low=low, high=high, log=log, step=step):
            return int(trial.suggest_int(key, low, high, log=log, step=step))
        case FloatDistribution(low=low, high=high, log=log, step=step):
            return dimension.exact(float(trial.suggest_float(key, low, high, log=log, step=step)))
    choices = {_for_optuna(choice): choice for choice in dimension.choices or ()}
    return choices[trial.suggest_categorical(key, list(choices))]

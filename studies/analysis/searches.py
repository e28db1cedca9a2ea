"""What a search found: its history, its best trials, and Optuna's importances."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from studies.analysis import wording
from studies.analysis.answer import Row
from studies.analysis.sheet import Cell, Sheet
from studies.store.manifest import Manifest

if TYPE_CHECKING:
    import optuna

    from core.workload import Direction

FEWEST_TRIALS = 5
"""Below this many finished trials, importances would be noise."""


@dataclass(frozen=True)
class SearchSummary:
    arm: str
    objectives: dict[str, Direction]
    trials: list[optuna.trial.FrozenTrial]
    """Those that finished, in order."""
    states: dict[str, int]
    """How many trials are complete, pruned, failed and so on."""
    front: list[optuna.trial.FrozenTrial]
    """The Pareto front: with one objective, the best trial."""
    importances: dict[str, dict[str, float]]
    """Shares that sum to one, by objective and setting."""

    def improvements(self, objective: int) -> list[optuna.trial.FrozenTrial]:
        """Each trial that beat all before it."""
        sign = 1 if list(self.objectives.values())[objective] == "min" else -1
        records: list[optuna.trial.FrozenTrial] = []
        for trial in self.trials:
            if not records or sign * trial.values[objective] < sign * records[-1].values[objective]:
                records.append(trial)
        return records

    def importance_rows(self) -> list[Row]:
        return [
            {"kind": "importance", "term": key, "metric": metric, "n": len(self.trials)}
            | {"rank": rank, "search": self.arm, "importance": share}
            for metric, shares in self.importances.items()
            for rank, (key, share) in enumerate(shares.items(), 1)
        ]


def load(manifest: Manifest) -> list[SearchSummary]:
    if not manifest.searches:
        return []
    from studies.search.history import optuna_studies

    return [describe(arm, study) for arm, study in optuna_studies(manifest).items()]


def describe(arm: str, study: optuna.Study) -> SearchSummary:
    import optuna

    names = study.metric_names or [f"objective {number + 1}" for number in range(len(study.directions))]
    objectives: dict[str, Direction] = {
        name: "min" if direction == optuna.study.StudyDirection.MINIMIZE else "max"
        for name, direction in zip(names, study.directions, strict=True)
    }
    every = study.get_trials(deepcopy=False)
    trials = [trial for trial in every if trial.state == optuna.trial.TrialState.COMPLETE]
    states = Counter(trial.state.name.lower().replace("fail", "failed") for trial in every)
    front = sorted(study.best_trials, key=lambda trial: trial.values)
    importances = {
        name: _importances(trials, index, direction)
        for index, (name, direction) in enumerate(objectives.items())
    }
    return SearchSummary(arm, objectives, trials, dict(states), front, importances)


def _importances(
    trials: list[optuna.trial.FrozenTrial], index: int, direction: Direction
) -> dict[str, float]:
    import optuna

    if len(trials) < FEWEST_TRIALS or len({trial.values[index] for trial in trials}) < 2:
        return {}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # The evaluator looks at the best trials, so each objective gets a study that knows its direction.
    study = optuna.create_study(direction="minimize" if direction == "min" else "maximize")
    study.add_trials(
        optuna.trial.create_trial(params=t.params, distributions=t.distributions, value=t.values[index])
        for t in trials
    )
    with warnings.catch_warnings(action="ignore"):
        return {key: float(share) for key, share in optuna.importance.get_param_importances(study).items()}


def sheets(search: SearchSummary) -> list[Sheet]:
    return [sheet for sheet in (trial_sheet(search), _importance_sheet(search)) if sheet is not None]


def trial_sheet(search: SearchSummary) -> Sheet:
    """The Pareto front, or with one objective the trials that improved on all before them."""
    several = len(search.objectives) > 1
    trials = search.front if several else search.improvements(0)
    keys = list(dict.fromkeys(key for trial in trials for key in trial.params))
    rows = [
        [Cell(f"trial-{trial.number}"), *map(_cell, [*trial.values, *map(trial.params.get, keys)])]
        for trial in trials
    ]
    states = ", ".join(f"{number} {state}" for state, number in search.states.items())
    what = "the Pareto front" if several else "each trial that beat all before it"
    header = ["trial", *(wording.with_arrow(*objective) for objective in search.objectives.items()), *keys]
    notes = [f"Trials: {states}. The best of many is partly lucky: report its rerun on fresh seeds."]
    return Sheet(header, rows, f"Search for {search.arm}: {what}", notes)


def _cell(value: object) -> Cell:
    return Cell(
        wording.BLANK if value is None else wording.setting(value), number=type(value) in (int, float)
    )


def _importance_sheet(search: SearchSummary) -> Sheet | None:
    keys = list(dict.fromkeys(key for shares in search.importances.values() for key in shares))
    rows = [
        [Cell(key), *(Cell(f"{shares.get(key, 0):.0%}", True) for shares in search.importances.values())]
        for key in keys
    ]
    title = f"Search for {search.arm}: each setting's importance (Optuna's PED-ANOVA)"
    return Sheet(["setting", *search.importances], rows, title) if rows else None

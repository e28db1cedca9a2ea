"""What a search found: its history, its best trials, and Optuna's importances."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from studies.analysis import numerals, wording
from studies.analysis.answer import Row
from studies.analysis.sheet import Cell, Sheet
from studies.store.manifest import Manifest

if TYPE_CHECKING:
    import optuna

    from core.workload import Direction

FEWEST_TRIALS = 5
"""Below this many trials with a value, importances would be noise."""
STATES = {
    "COMPLETE": "done",
    "FAIL": "failed",
    "PRUNED": "pruned",
    "RUNNING": "running",
    "WAITING": "pending",
}


class Tried(NamedTuple):
    number: int
    state: str
    params: dict[str, Any]
    values: list[Any]
    """For each objective. A trial that isn't done has its latest value, or None."""
    step: int | None
    """How far it had come by then."""


@dataclass(frozen=True)
class SearchSummary:
    arm: str
    objectives: dict[str, Direction]
    trials: list[Tried]
    front: list[Tried]
    """The Pareto front: with one objective, the best trial."""
    importances: dict[str, dict[str, float]]
    """Shares that sum to one, by objective and setting."""

    @property
    def settings(self) -> list[str]:
        """The most important first."""
        tried = (key for trial in self.trials for key in trial.params)
        return list(dict.fromkeys([*next(iter(self.importances.values())), *tried]))

    @property
    def tally(self) -> str:
        return ", ".join(
            f"{count:,} {state}" for state, count in Counter(t.state for t in self.trials).items()
        )

    @property
    def ranked(self) -> int:
        """How many trials the importances rest on."""
        return sum(trial.state in ("done", "pruned") and trial.values[0] is not None for trial in self.trials)

    def improvements(self, objective: int) -> list[Tried]:
        """Each finished trial that beat all before it."""
        sign = 1 if list(self.objectives.values())[objective] == "min" else -1
        records: list[Tried] = []
        for trial in (trial for trial in self.trials if trial.state == "done"):
            if not records or sign * trial.values[objective] < sign * records[-1].values[objective]:
                records.append(trial)
        return records

    def importance_rows(self) -> list[Row]:
        return [
            {"kind": "importance", "term": key, "metric": metric, "n": self.ranked}
            | {"rank": rank, "search": self.arm, "importance": share}
            for metric, shares in self.importances.items()
            for rank, (key, share) in enumerate(shares.items(), 1)
        ]

    def importance_note(self) -> str:
        if self.ranked < FEWEST_TRIALS:
            return f"Importances need {FEWEST_TRIALS} trials with a value, and there are {self.ranked}."
        if not any(self.importances.values()):
            return "There are no importances, since all trials scored alike or no setting is in all of them."
        is_mixed = any(trial.state == "pruned" and trial.step is not None for trial in self.trials)
        return "For importances, a pruned trial ranks below those that went further." * is_mixed


def load(manifest: Manifest) -> list[SearchSummary]:
    if not manifest.searches:
        return []
    from studies.search.history import optuna_studies

    return [describe(arm, study) for arm, study in optuna_studies(manifest).items()]


def describe(arm: str, study: optuna.Study) -> SearchSummary:
    names = study.metric_names or [f"objective {number + 1}" for number in range(len(study.directions))]
    objectives: dict[str, Direction] = {
        name: "min" if direction.name == "MINIMIZE" else "max"
        for name, direction in zip(names, study.directions, strict=True)
    }
    every = study.get_trials(deepcopy=False)
    trials = [_tried(trial, len(names)) for trial in every]
    front = sorted((trials[best.number] for best in study.best_trials), key=lambda trial: trial.values)
    importances = {
        name: _importances(every, trials, index, direction)
        for index, (name, direction) in enumerate(objectives.items())
    }
    return SearchSummary(arm, objectives, trials, front, importances)


def _tried(trial: optuna.trial.FrozenTrial, objectives: int) -> Tried:
    state, step = STATES[trial.state.name], trial.last_step
    if state == "done":
        return Tried(trial.number, state, trial.params, list(trial.values), None)
    if step is None or state == "failed":
        return Tried(trial.number, state, trial.params, [None] * objectives, None)
    return Tried(trial.number, state, trial.params, [trial.intermediate_values[step]], step)


def _importances(
    every: list[optuna.trial.FrozenTrial], trials: list[Tried], index: int, direction: Direction
) -> dict[str, float]:
    """The evaluator sets the best trials against the rest, so it needs only their order."""
    import optuna

    sign = 1 if direction == "min" else -1
    standing = {
        trial.number: (trial.state == "pruned", -(trial.step or 0), sign * trial.values[index])
        for trial in trials
        if trial.state in ("done", "pruned") and trial.values[index] is not None
    }
    ranks = {place: rank for rank, place in enumerate(sorted(set(standing.values())))}
    if len(standing) < FEWEST_TRIALS or len(ranks) < 2:
        return {}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study()
    study.add_trials(
        optuna.trial.create_trial(
            params=t.params, distributions=t.distributions, value=ranks[standing[t.number]]
        )
        for t in every
        if t.number in standing
    )
    with warnings.catch_warnings(action="ignore"):
        return {key: float(share) for key, share in optuna.importance.get_param_importances(study).items()}


def sheets(search: SearchSummary) -> list[Sheet]:
    return [sheet for sheet in (trial_sheet(search), _importance_sheet(search)) if sheet is not None]


def trial_sheet(search: SearchSummary, every: bool = False) -> Sheet:
    """Every trial; or the Pareto front, or with one objective the trials that improved on all before them."""
    several = len(search.objectives) > 1
    trials = search.trials if every else search.front if several else search.improvements(0)
    keys = list(dict.fromkeys(key for trial in trials for key in trial.params))
    columns = [
        numerals.for_column(trial.values[at] for trial in trials) for at in range(len(search.objectives))
    ]
    rows = [
        [
            Cell(f"trial-{trial.number}"),
            *([Cell(trial.state + ("" if trial.step is None else f" at {trial.step:,}"))] if every else []),
            *(
                Cell(numeral(value), True, every and trial in search.front)
                for numeral, value in zip(columns, trial.values, strict=True)
            ),
            *(_cell(trial.params.get(key)) for key in keys),
        ]
        for trial in trials
    ]
    what = "every trial" if every else "the Pareto front" if several else "each trial that beat all before it"
    header = [
        "trial",
        *["status"] * every,
        *(wording.with_arrow(*one) for one in search.objectives.items()),
        *keys,
    ]
    notes = [f"Trials: {search.tally}. The best of many is partly lucky: report its rerun on fresh seeds."]
    notes += filter(None, [search.importance_note()])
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

"""The search within one arm: suggests trials, stops the poor ones early, and confirms the best.

Only suggestions are stored. Every trial's state follows from its runs' results, so a driver that starts
after a crash arrives where the last one was.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from core.errors import InputError
from studies.plan.designs import BEST_ARM
from studies.plan.plan import Task
from studies.plan.schedule import Pause, Schedule
from studies.process.values import VALUE
from studies.reads.digests import canonical
from studies.search import halving, objective
from studies.search.identity import current_suggestions, identify_search
from studies.search.open_trials import TRIAL_KEY, ObjectiveTrial, read_choices
from studies.spec import keys
from studies.spec.model import SEARCH_SEEDS_FROM, SearchSpec
from studies.store.manifest import Arm, SearchRecord, Trial
from studies.store.naming import own_name
from studies.store.records import PRUNED
from studies.store.store import PlannedRun

log = logging.getLogger(__name__)


class Search:
    def __init__(self, schedule: Schedule, spec: SearchSpec, arm: Arm) -> None:
        self.arm, self.spec = arm, spec
        self.trials: list[Trial] = []
        self._schedule, self._plan = schedule, schedule.plan
        self._config = self._plan.design.configs[arm.name]
        self._recipe, self._sample = identify_search(self._plan, spec, arm)
        self._suggestions, self.restart_causes = current_suggestions(
            self._plan, arm, self._recipe, self._sample
        )
        self._reads: set[str] = set()
        """Of the trials' runs so far."""
        self._recorded_reads = set(self._suggestions.reads())
        self._parallel = spec.parallel or max(2, math.ceil(spec.trials / 4))
        self._stopping_metric = spec.stopping_metric or ""
        rule = spec.early_stopping
        self._rungs = objective.Rungs(self._plan, rule, self._stopping_metric) if rule else None
        self._allowed_rungs: dict[int, int] = defaultdict(lambda: 1)
        self._running: set[int] = set()
        self._self_pruned: set[int] = set()
        self._last_steps: dict[int, int] = {}
        """How far each trial's curve has got."""
        self._trials_of_recipe: dict[str, set[int]] = defaultdict(set)
        self._finalists: list[tuple[Trial, Arm]] | None = None
        self._promotions: list[Trial] | None = None
        schedule.listeners.append(self._on_run_ended)

    def resume(self) -> None:
        while len(self.trials) < self.spec.trials and (stored := self._suggestions.get(len(self.trials))):
            self._begin(stored)
        self._conclude()

    def preview(self) -> None:
        """Adds the next trial to the plan, and stores nothing."""
        self._begin(self._suggest())

    def record(self) -> SearchRecord:
        return SearchRecord(key=self._suggestions.key, recipe=self._recipe, trials=list(self.trials))

    @property
    def exhausted(self) -> bool:
        return self._finalists is not None

    @property
    def runs_to_come(self) -> float:
        arms = 0 if self.exhausted else self.spec.trials - len(self.trials) + self.spec.confirm
        return arms * sum(task.stage.kind == "train" for task in self._sample)

    def expected(self) -> Sequence[tuple[Task, int, int]]:
        if self.exhausted:
            return []
        task = next(task for task in self._sample if task.stage.kind == "train")
        can_start = self.spec.trials - len(self.trials) + len(self._promotable())
        now = max(0, min(can_start, self._parallel - len(self._running)))
        later = max(self._parallel, self.spec.confirm) - now
        return [(task, now * len(self.arm.seeds), later * len(self.arm.seeds))]

    def supply(self) -> bool:
        if self.exhausted or len(self._running) >= self._parallel:
            return False
        if promotable := self._promotable():
            self._allowed_rungs[promotable[0].number] = len(promotable[0].rungs) + 1
            self._advance(promotable[0].number)
        elif len(self.trials) < self.spec.trials:
            self._check_rungs()
            self._begin(self._suggestions.get(len(self.trials)) or self._suggestions.add(self._suggest()))
        else:
            return False
        self._conclude()
        return True

    def _suggest(self) -> Trial:
        from studies.search.sampling import suggest

        trial = suggest(self.spec, self.arm.name, self._plan.stages.resolved(self._config), self.trials)
        return trial.model_copy(update={"reads": sorted(self._reads - self._recorded_reads)})

    def _promotable(self) -> list[Trial]:
        if self._promotions is None and (rule := self.spec.early_stopping):
            last_call = len(self.trials) == self.spec.trials and not self._running
            direction = self.spec.objective[self._stopping_metric]
            deserving = [*halving.promotions(rule, direction, self.trials, last_call), *self._all_but_done()]
            unique = {trial.number: trial for trial in deserving if trial.number not in self._self_pruned}
            self._promotions = list(unique.values())
        return self._promotions or []

    def _all_but_done(self) -> list[Trial]:
        """Paused at the step where others have ended, so that stopping them would save nothing."""
        steps = self._last_steps
        end = max(
            (steps[t.number] for t in self.trials if t.state == "done" and t.number in steps), default=None
        )
        paused = (trial for trial in self.trials if trial.state == "pruned" and trial.number in steps)
        return [trial for trial in paused if end is not None and steps[trial.number] == end]

    def _arm_for(self, trial: Trial, role: str, seeds: list[int]) -> Arm:
        name = f"{role}-{trial.number}"
        fields = {"role": role, "seeds": seeds, "search": self.arm.name, "trial": trial.number}
        fields["name"] = name if self.arm.name == BEST_ARM else f"{self.arm.name},{name}"
        return self.arm.model_copy(update=fields | {"settings": keys.merged(self.arm.settings, trial.params)})

    def _add(self, arm: Arm, params: Mapping[str, Any]) -> list[PlannedRun]:
        return self._plan.add(arm, keys.overridden(self._config, params))

    def _add_trial(self, arm: Arm, trial: Trial) -> list[PlannedRun]:
        if self.spec.space:
            return self._add(arm, trial.params)
        key, tasks = self._suggestions.key, self._plan.tasks
        runs = self._add(arm, {TRIAL_KEY: f"{key}-{trial.number}"})
        open_trial = ObjectiveTrial(self.spec, self.arm.name, key, self.trials[: trial.number])
        for task in (tasks[run.run_id] for run in runs):
            tasks[task.run_id] = replace(task, stage=replace(task.stage, trial=open_trial))
        return runs

    def _with_choices(self, trial: Trial, name: str, runs: Sequence[PlannedRun]) -> Trial:
        """What an Optuna objective has asked for and reported by now."""
        chosen = read_choices(self._plan.store.disk, self._suggestions.key, trial.number)
        if not chosen and trial.state == "done":
            raise InputError("search.space is empty, and the function never calls `trial.suggest_...`")
        params = {key: value for key, (value, _) in chosen.items()}
        update: dict[str, Any] = {
            "params": params,
            "space": {key: asked for key, (_, asked) in chosen.items()},
        }
        if not self._rungs and trial.state != "failed":
            update["rungs"] = objective.mean_curve(self._plan, objective.reporting(runs, VALUE), VALUE)
        arm = self._plan.arms[name]
        self._plan.arms[name] = arm.model_copy(update={"settings": arm.settings | params})
        return trial.model_copy(update=update)

    def _begin(self, trial: Trial) -> None:
        self.trials.append(trial)
        self._recorded_reads.update(trial.reads or ())
        self._promotions = None
        try:
            runs = self._add_trial(self._arm_for(trial, "trial", self.arm.seeds), trial)
        except InputError as error:
            log.warning("a trial fails, since its settings are invalid: %s", error)
            self.trials[-1] = trial.model_copy(update={"state": "failed"})
            return
        for run in runs:
            self._trials_of_recipe[self._plan.tasks[run.run_id].recipe].add(trial.number)
        self._advance(trial.number)

    def _on_run_ended(self, task: Task) -> None:
        if self._rungs:
            self._rungs.forget(task.run_id)
        for number in sorted(self._trials_of_recipe.get(task.recipe, ())):
            self._advance(number)
        self._conclude()

    def _advance(self, number: int) -> None:
        """Work out a trial's state, and queue what it may run next."""
        trial = self.trials[number]
        name = self._arm_for(trial, "trial", []).name
        runs = [run for run in self._plan.runs[name] if run.kind == "train"]
        for record in filter(None, (self._plan.candidates.records.get(run.run_id) for run in runs)):
            self._reads.update(self._plan.standing(record).values())
        watched = objective.reporting(runs, self._stopping_metric) if self._rungs else []
        rungs = self._rungs.means(watched) if self._rungs else {}
        diverged = not all(map(math.isfinite, rungs.values()))
        if not diverged and not self._has_failure(runs):
            self._queue(self._plan.runs[name], watched, max(self._allowed_rungs[number], len(rungs)))
        update: dict[str, Any] = {"rungs": {step: v for step, v in rungs.items() if math.isfinite(v)}}
        if any(run.run_id in self._schedule.open for run in runs):
            update["state"] = "running"
        elif any(self._schedule.failed.get(run.run_id, "").startswith(PRUNED) for run in runs):
            update["state"] = "pruned"
            self._self_pruned.add(number)
        elif self._has_failure(runs) or diverged:
            update["state"] = "failed"
            for run in watched if diverged else ():
                self._schedule.fail(run.run_id, f"the mean of {self._stopping_metric} over the seeds is NaN")
        elif all(self._plan.done(run.run_id) for run in runs):
            values = [objective.final_mean(self._plan, runs, metric) for metric in self.spec.objective]
            update |= {"state": "done", "values": values}
        else:
            update["state"] = "pruned"
        self.trials[number] = trial = trial.model_copy(update=update)
        if not self.spec.space and trial.state != "running":
            self.trials[number] = self._with_choices(trial, name, runs)
        if self._rungs and (last_step := self._rungs.last_step(watched)) is not None:
            self._last_steps[number] = last_step
        self._plan.runs[name] = [
            run._replace(
                pruned=update["state"] == "pruned" and run.kind == "train" and not self._plan.done(run.run_id)
            )
            for run in self._plan.runs[name]
        ]
        (self._running.add if update["state"] == "running" else self._running.discard)(number)
        self._promotions = None

    def _check_rungs(self) -> None:
        """Before another trial runs in full, where it was meant to be stopped early."""
        rule = self.spec.early_stopping
        finished = next((trial for trial in self.trials if trial.state == "done"), None) if rule else None
        if rule is None or finished is None or any(trial.rungs for trial in self.trials):
            return
        name, metric = self._arm_for(finished, "trial", []).name, self._stopping_metric
        if (last := self._last_steps.get(finished.number)) is not None:
            cause = f"its curve of {metric!r} ends at step {last}, before the first rung; lower `after`"
        else:
            cause = f"it logs no curve of {metric!r}" + objective.advice_on(
                self._plan, self._plan.runs[name][-1]
            )
        raise InputError(f"early_stopping can't stop any trial: {name} has ended, and {cause}")

    def _has_failure(self, runs: Sequence[PlannedRun]) -> bool:
        return any(run.run_id in self._schedule.failed for run in runs)

    def _queue(self, runs: Sequence[PlannedRun], watched: Sequence[PlannedRun], rungs: int) -> None:
        """The watched runs go as far as that many rungs, and those that need them are held back."""
        held: set[str] = set()
        for run in runs:
            if self._plan.done(run.run_id):
                continue
            if held.intersection(self._plan.tasks[run.run_id].needs.values()):
                held.add(run.run_id)
            elif self._rungs and self.spec.early_stopping and run in watched:
                held.add(run.run_id)
                if len(self._rungs.of_run(run)) < rungs:
                    step = halving.rung_step(self.spec.early_stopping, rungs - 1)
                    self._schedule.add(run.run_id, Pause(own_name(run, self._stopping_metric) or "", step))
            else:
                self._schedule.add(run.run_id)

    def _conclude(self) -> None:
        if self._finalists is None:
            if len(self.trials) < self.spec.trials or self._running or self._promotable():
                return
            self._finalists = self._start_finalists()
        if self._finalists and not any(
            run.run_id in self._schedule.open
            for _, arm in self._finalists
            for run in self._plan.runs[arm.name]
        ):
            self._name_winner(self._finalists)
            self._finalists = []

    def _start_finalists(self) -> list[tuple[Trial, Arm]]:
        """The winner of a search is flattered by its own seeds, so the best are run again on fresh ones."""
        best = best_first(self.spec, self.trials)
        if not self.spec.confirm:
            # Searches of several arms still need one row each, to be compared.
            for trial in best[: self.arm.name != BEST_ARM]:
                self._add_trial(self._as_winner(self._arm_for(trial, "trial", self.arm.seeds)), trial)
            return []
        first = max(SEARCH_SEEDS_FROM, max(self.arm.seeds) + 1)
        first += -first % (self._plan.study.spec.folds or 1)
        seeds = [(first + offset) % 2**32 for offset in range(len(self.arm.seeds))]
        finalists = [(trial, self._arm_for(trial, "finalist", seeds)) for trial in best[: self.spec.confirm]]
        for trial, arm in finalists:
            for run in self._add(arm, trial.params):
                self._schedule.add(run.run_id)
        return finalists

    def _as_winner(self, arm: Arm) -> Arm:
        return arm.model_copy(update={"name": self.arm.name, "role": "arm"})

    def _name_winner(self, finalists: Sequence[tuple[Trial, Arm]]) -> None:
        """By the first objective. With several, the other finalists are shown beside the winner."""
        metric, direction = next(iter(self.spec.objective.items()))
        scored = []
        for trial, arm in finalists:
            runs = [run for run in self._plan.runs[arm.name] if run.kind == "train"]
            if all(self._plan.done(run.run_id) for run in runs):
                value = objective.final_mean(self._plan, runs, metric)
                scored.append((value if direction == "min" else -value, trial.number, trial, arm))
            if len(self.spec.objective) > 1:
                self._plan.arms[arm.name] = self._plan.arms[arm.name].model_copy(update={"role": "arm"})
        for *_, trial, arm in sorted(scored)[:1]:
            self._plan.remove(arm.name)
            self._add(self._as_winner(arm), trial.params)


def best_first(spec: SearchSpec, trials: Sequence[Trial]) -> list[Trial]:
    """The finished trials with distinct settings: those that fewest others beat on every objective first."""
    signs = [1 if direction == "min" else -1 for direction in spec.objective.values()]
    distinct = {canonical(trial.params): trial for trial in reversed(trials) if trial.state == "done"}
    losses = [
        ([sign * v for sign, v in zip(signs, t.values or (), strict=True)], t) for t in distinct.values()
    ]

    def beaten_by(own: list[float]) -> int:
        return sum(
            other != own and all(a <= b for a, b in zip(other, own, strict=True)) for other, _ in losses
        )

    ranked = sorted(
        losses, key=lambda entry: (beaten_by(entry[0]) if len(signs) > 1 else 0, entry[0], entry[1].number)
    )
    return [trial for _, trial in ranked]

"""Runs from the results folder of Ray Tune. Only its JSON is read: its pickles could run any code."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from core.errors import InputError
from core.files import line_error, numbered_lines, read_text
from studies.importing.found import Choices, Foreign, ForeignRun, points_of
from studies.spec.keys import flattened

SETTINGS, RESULTS, ERROR = "params.json", "result.json", "error.txt"
STEP = "training_iteration"
TUNES_OWN = {
    *(STEP, "timestamp", "pid", "time_this_iter_s", "time_total_s", "time_since_restore"),
    *("iterations_since_restore", "timesteps_since_restore", "timesteps_total", "episodes_total"),
}


def trial_folders(source: Path) -> list[Path]:
    found = (path.parent for path in source.rglob(SETTINGS))
    return sorted(folder for folder in found if (folder / RESULTS).exists() or (folder / ERROR).exists())


def read(source: Path, choices: Choices) -> Foreign:
    folders, step_key = trial_folders(source), choices.step or STEP
    states, objective = _experiments(source)
    runs, points = [], []
    for number, folder in enumerate(folders):
        run = ForeignRun(flattened(_json(folder / SETTINGS)), folder=str(folder.resolve()))
        for line, result in _results(folder / RESULTS):
            result.pop("config", None)
            run.seconds, step = result.get("time_total_s"), result.get(step_key)
            if choices.step and not isinstance(step, int):
                raise line_error(folder / RESULTS, line, f"there is no whole number under {step_key!r}")
            points += [
                (number, step, name, float(value))
                for name, value in flattened(result).items()
                if type(value) in (int, float) and name not in TUNES_OWN and name != step_key
            ]
        state = states.get(folder.name, "ERROR" if (folder / ERROR).exists() else "TERMINATED")
        if state != "TERMINATED":
            run.status, run.error = "failed", _cause(folder / ERROR) or f"its state is {state!r}"
        runs.append(run)
    found = Foreign(runs, points_of(points), lambda run: str(folders[run].relative_to(source)))
    if objective:
        found.notes.append(f"Tune's metric was {objective}.")
    return found


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} can't be read as JSON: {error}") from error


def _results(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = list(numbered_lines(read_text(path))) if path.exists() else []
    for number, line in lines:
        try:
            yield number, json.loads(line)
        except ValueError:
            if number != lines[-1][0]:  # A trial that was killed leaves half a last line.
                raise line_error(path, number, "this is no JSON") from None


def _experiments(source: Path) -> tuple[dict[str, str], str | None]:
    """Each trial's state by its folder's name, and the metric that was tuned."""
    states, objective = {}, None
    for path in sorted(source.rglob("experiment_state-*.json")):
        experiment = _json(path)
        objective = experiment.get("runner_data", {}).get("_metric") or objective
        for text, _ in experiment.get("trial_data", ()):
            trial = json.loads(text)
            states[trial.get("relative_logdir")] = trial["status"]
    return states, objective


def _cause(path: Path) -> str | None:
    """With the exception first, as Ablata's own errors have it."""
    text = path.read_text(errors="replace").strip() if path.exists() else ""
    return f"{text.splitlines()[-1]}\n{text}" if text else None

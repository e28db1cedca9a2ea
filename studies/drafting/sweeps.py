"""From a W&B sweep."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from core.errors import InputError
from core.files import read_text
from studies.drafting.draft import Draft, literal
from studies.drafting.scripts import SEED_NAMES, options, seed_option
from studies.spec import yaml

TRIALS = 50
"""Where the sweep has no `run_cap`, and so would never end."""
SAMPLERS = {"bayes": "tpe", "random": "random", "grid": ""}
GOALS = {"minimize": "min", "maximize": "max"}
MACROS = {
    "${env}": [],
    "${interpreter}": ["python"],
    "${args}": ["{args}"],
    "${args_no_boolean_flags}": ["{args}"],
    "${args_no_equals}": ["{args}"],
    "${args_no_hyphens}": ["{overrides}"],
}
CARRIED = {
    "program",
    "command",
    "method",
    "metric",
    "parameters",
    "run_cap",
    "early_terminate",
    "name",
    "description",
}


def from_sweep(file: Path, folder: Path) -> Draft:
    """For a study file in `folder`."""
    sweep = yaml.parse(read_text(file, yaml.MOST_BYTES), file)
    if not isinstance(sweep, dict) or not isinstance(sweep.get("parameters"), dict):
        raise InputError(f"{file} isn't a W&B sweep: it has no `parameters`")
    draft = Draft({"description": str(sweep["description"])} if sweep.get("description") else {})
    try:
        _fill(draft, sweep, file, folder)
    except InputError:
        raise
    except (AttributeError, TypeError, KeyError, OverflowError, ValueError) as error:
        raise InputError(f"{file} isn't a sweep as W&B reads them: {error!r}") from None
    draft.left_out += [f"{key}: a study has no such key" for key in sweep if key not in CARRIED]
    return draft


def _fill(draft: Draft, sweep: dict[str, Any], file: Path, folder: Path) -> None:
    parameters = dict(_flat(sweep["parameters"]))
    program = Path(sweep.get("program", "train.py"))
    program = program if program.is_file() else file.parent / program
    if not program.is_file():
        draft.left_out.append(f"program: there is no file {program}")
    draft.keys["workload"] = command = _command(draft, sweep, os.path.relpath(program, folder))
    _add_seeds(draft, parameters, command, program)
    config, varied = draft.keys.setdefault("config", {}), {}
    for name, parameter in parameters.items():
        if "value" in parameter:
            config[name] = parameter["value"]
        elif (dimension := _dimension(draft, name, parameter)) is not None:
            varied[name] = dimension
    metric = sweep.get("metric") or {}
    goal = {metric["name"]: _one_of(GOALS, metric, "goal", "minimize")} if "name" in metric else {}
    if "target" in metric:
        draft.left_out.append("metric.target: a search runs all its trials")
    if (sampler := _one_of(SAMPLERS, sweep, "method", "grid")) and varied:
        _add_search(draft, sweep, varied, goal)
        draft.keys["search"]["sampler"] = sampler
    else:
        _add_grid(draft, sweep, varied, goal)


def _one_of(meanings: dict[str, str], keys: dict[str, Any], key: str, default: str) -> str:
    if (word := str(keys.get(key, default)).lower()) not in meanings:
        raise InputError(f"the sweep's {key} is {keys[key]!r}; choose from: {', '.join(meanings)}")
    return meanings[word]


def _flat(parameters: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for name, parameter in parameters.items():
        if "parameters" in parameter:
            yield from _flat(parameter["parameters"], f"{prefix}{name}.")
        else:
            yield prefix + name, parameter


def _command(draft: Draft, sweep: dict[str, Any], program: str) -> list[str]:
    command = []
    for word in map(str, sweep.get("command") or ["${interpreter}", "${program}", "${args}"]):
        if word in MACROS:
            command += MACROS[word]
        elif "${" in (word := word.replace("${program}", program)):
            draft.left_out.append(f"{word} in the command: only {{args}} and {{overrides}} pass all settings")
            command += ["{args}"] if "${args" in word else []
        else:
            command.append(literal(word))
    return command


def _add_seeds(draft: Draft, parameters: dict[str, Any], command: list[str], program: Path) -> None:
    name = next((name for name in SEED_NAMES if name in parameters), None)
    if name and (listed := parameters[name].get("values") or [parameters[name].get("value")]) != [None]:
        draft.keys["seeds"] = listed
    name = name or (seed_option(options(program)) if program.suffix == ".py" and program.is_file() else None)
    if name is None:
        draft.without_a_seed()
    else:
        parameters.pop(name, None)
        command.append(f"{'' if '{overrides}' in command else '--'}{name}={{seed}}")


def _dimension(draft: Draft, name: str, parameter: dict[str, Any]) -> Any:
    if "values" in parameter:
        if "probabilities" in parameter:
            draft.left_out.append(f"the probabilities of {name}: its values are equally likely")
        return parameter["values"]
    low, high = parameter.get("min"), parameter.get("max")
    are_whole = isinstance(low, int) and isinstance(high, int)
    kind = parameter.get("distribution") or ("int_uniform" if are_whole else "uniform")
    if kind in ("log_uniform", "q_log_uniform"):
        low, high = math.exp(parameter["min"]), math.exp(parameter["max"])
    if kind == "int_uniform":
        return {"low": int(parameter["min"]), "high": int(parameter["max"]), "step": 1}
    if kind == "uniform":
        return {"low": float(parameter["min"]), "high": float(parameter["max"])}
    if kind == "q_uniform":
        step = parameter.get("q", 1)
        low, high = (round(round(parameter[end] / step) * step, 12) for end in ("min", "max"))
        return {"low": low, "high": high, "step": step}
    if kind.removeprefix("q_") in ("log_uniform", "log_uniform_values"):
        is_whole = kind.startswith("q_") and isinstance(parameter.get("q", 1), int)
        if kind.startswith("q_") and parameter.get("q", 1) != 1:
            draft.left_out.append(f"the q of {name}: a logarithmic range has no steps")
        convert: Any = round if is_whole else float
        return {"low": convert(low), "high": convert(high), "log": True}
    draft.left_out.append(f"{name}: a search has no {kind} distribution. Give it a range")
    return None


def _add_grid(draft: Draft, sweep: dict[str, Any], varied: dict[str, Any], goal: dict[str, str]) -> None:
    grid = draft.keys["grid"] = {}
    for name, dimension in varied.items():
        if isinstance(dimension, list):
            grid[name] = dimension
        elif step := dimension.get("step"):
            count = round((dimension["high"] - dimension["low"]) / step) + 1
            grid[name] = [round(dimension["low"] + place * step, 12) for place in range(min(count, 10_000))]
        else:
            draft.left_out.append(f"{name}: a grid needs its values")
    draft.keys["metrics"] = goal
    draft.left_out += [
        f"{key}: a grid runs in full" for key in ("run_cap", "early_terminate") if key in sweep
    ]


def _add_search(draft: Draft, sweep: dict[str, Any], space: dict[str, Any], goal: dict[str, str]) -> None:
    if not goal:
        draft.left_out.append("an objective: the sweep names no metric, so `loss` stands in for one")
    if "run_cap" not in sweep:
        draft.left_out.append(f"an end: the sweep has no run_cap, so the search has {TRIALS} trials")
    search = draft.keys["search"] = {
        "trials": int(sweep.get("run_cap", TRIALS)),
        "objective": goal or {"loss": "min"},
        "space": space,
    }
    if rule := sweep.get("early_terminate"):
        reduction = max(2, round(rule.get("eta", 3)))
        after = rule.get("min_iter") or rule["max_iter"] // reduction ** rule.get("s", 1)
        search["early_stopping"] = {"after": max(1, after), "reduction": reduction}
        draft.left_out.append(
            "the unit of early_terminate: `after` counts the curve's steps, not times logged"
        )

"""From a script's argparse options or Hydra config. The script is read, and never run."""

import ast
import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from core.files import read_text
from studies.drafting.draft import Draft, literal
from studies.plan.guessing import local_modules
from studies.plan.user_workload import parsed
from studies.spec import keys, yaml

SEED_NAMES = ("seed", "random_seed", "random_state", "manual_seed", "rng_seed")
NOT_SETTINGS = ("help", "version", "count", "append", "extend", "append_const")
UNKNOWN: Any = object()


class Option(NamedTuple):
    flags: list[str]
    named: dict[str, Any]
    """The keywords of `add_argument`, with `UNKNOWN` for those that only running would tell."""

    @property
    def long(self) -> str | None:
        return next((flag[2:] for flag in self.flags if flag.startswith("--")), None)


def from_script(script: Path, folder: Path) -> Draft:
    """For a study file in `folder`."""
    draft = Draft({"workload": ["python", literal(os.path.relpath(script, folder))], "config": {}})
    if main := _hydra_main(script):
        _add_hydra(draft, script, main)
    elif found := options(script):
        _add_options(draft, found)
    else:
        draft.keys["workload"].append("{args}")
        draft.left_out.append(
            "settings: it has neither argparse options nor a Hydra config. List them in `config`"
        )
        draft.without_a_seed()
    return draft


def _calls(file: Path) -> list[ast.Call]:
    calls = [node for node in ast.walk(parsed(file)) if isinstance(node, ast.Call)]
    return sorted(calls, key=lambda call: call.lineno)


def _value(node: ast.expr) -> Any:
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return UNKNOWN
    return list(value) if isinstance(value, tuple) else value


def options(script: Path) -> list[Option]:
    """Its own, or else those of the modules that it imports."""
    for file in local_modules(script, [script.parent]):
        found = [
            Option(
                [str(_value(flag)) for flag in call.args],
                {str(k.arg): _value(k.value) for k in call.keywords},
            )
            for call in _calls(file)
            if ast.unparse(call.func).endswith("add_argument")
            and call.args
            and all(isinstance(_value(flag), str) for flag in call.args)
        ]
        if found:
            return found
    return []


def seed_option(found: list[Option]) -> str | None:
    return next((one.long for one in found if one.long and one.long.replace("-", "_") in SEED_NAMES), None)


def _add_options(draft: Draft, found: list[Option]) -> None:
    command, config, seed = draft.keys["workload"], draft.keys["config"], seed_option(found)
    for option in (option for option in found if seed is None or option.long != seed):
        name, default, action = option.long, option.named.get("default"), option.named.get("action")
        if not option.flags[0].startswith("-"):
            if option.named.get("nargs") not in ("?", "*"):
                command.append(f"{{{option.flags[0]}}}")
                config[option.flags[0]] = None
                draft.left_out.append(f"a value for {option.flags[0]}, which the script needs")
        elif name is None:
            draft.left_out.append(f"{option.flags[0]}: it has no long name. Add it to the command by hand")
        elif action in ("store_true", "store_false", "store_const"):
            config[name] = False
        elif action in NOT_SETTINGS:
            draft.left_out += (
                [f"--{name}: its action is {action}"] if action not in ("help", "version") else []
            )
        elif default is UNKNOWN or not _can_be_passed(default, option):
            draft.left_out.append(f"the default of --{name}, which stays the script's own")
        else:
            config[name] = default
            if option.named.get("required"):
                draft.left_out.append(f"a value for --{name}, which the script needs")
    command.append("{args}")
    if seed:
        command.append(f"--{seed}={{seed}}")
    else:
        draft.without_a_seed()
    choices = {option.long: option.named.get("choices") for option in found if option.long in config}
    if grid := {name: values for name, values in choices.items() if isinstance(values, list)}:
        draft.ideas["grid"] = grid


def _can_be_passed(default: Any, option: Option) -> bool:
    """So that passing it gives what leaving it out does."""
    if isinstance(default, list):
        return option.named.get("nargs") not in (None, "?") and all(
            isinstance(v, str | int | float) for v in default
        )
    is_converted = "type" in option.named or "action" in option.named
    is_finite = not isinstance(default, float) or abs(default) != float("inf")
    return (
        default is None
        or isinstance(default, str)
        or (isinstance(default, int | float) and is_converted and is_finite)
    )


def _hydra_main(script: Path) -> dict[str, Any]:
    for call in (call for call in _calls(script) if ast.unparse(call.func) == "hydra.main"):
        stated = dict(zip(("config_path", "config_name"), map(_value, call.args), strict=False))
        return {"config_path": None} | stated | {str(word.arg): _value(word.value) for word in call.keywords}
    return {}


def _add_hydra(draft: Draft, script: Path, main: dict[str, Any]) -> None:
    """Values stay in Hydra's files, where an override would hide any later edit."""
    draft.keys["workload"].append("{overrides}")
    config, folder = {}, script.parent
    with contextlib.suppress(TypeError, KeyError, AttributeError):  # Where the decorator doesn't state them.
        folder /= main["config_path"] or ""
        file = folder / f"{main['config_name'].removesuffix('.yaml')}.yaml"
        if file.is_file():
            config = dict(yaml.parse(read_text(file, yaml.MOST_BYTES), file) or {})
    if not config:
        draft.left_out.append("settings: Hydra's main config isn't a file that the script names")
    defaults = [entry for entry in config.pop("defaults", None) or () if isinstance(entry, dict)]
    groups = {
        group: choice for entry in defaults for group, choice in entry.items() if isinstance(choice, str)
    }
    groups = {
        group: choice for group, choice in groups.items() if (folder / group).is_dir() and "$" not in choice
    }
    draft.keys["config"] = groups
    flat = keys.flattened({key: value for key, value in config.items() if key != "hydra"})
    draft.left_out += [
        f"a value for {key}, which is ???" for key, value in (groups | flat).items() if value == "???"
    ]
    if seed := next((key for key in flat if key.rpartition(".")[2] in SEED_NAMES), None):
        draft.keys["workload"].append(f"{seed}={{seed}}")
    else:
        draft.without_a_seed()
    grid: dict[str, Any] = {
        group: sorted(path.stem for path in (folder / group).glob("*.yaml")) for group in groups
    }
    grid |= {key: [value] for key, value in flat.items() if isinstance(value, int | float) and key != seed}
    if grid:
        draft.ideas["grid"] = grid

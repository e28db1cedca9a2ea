"""`{KEY}` in a command's arguments."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from core.errors import InputError
from studies.plan.designs import label
from studies.spec import keys
from studies.spec.validation import nearest

PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
RUN_PLACEHOLDERS = ("seed", "dir", "upstream")
PLAIN_FOR_HYDRA = re.compile(r"(?!(true|false|null|nan|inf)$)[A-Za-z_/][\w./-]*", re.IGNORECASE | re.ASCII)


def _as_options(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for key, value in settings.items():
        if value is True:
            words.append(f"--{key}")
        elif isinstance(value, list):
            words += [f"--{key}", *map(label, value)]
        elif value is not False and value is not None and value != {}:
            words.append(f"--{key}={label(value)}")
    return words


def _as_overrides(settings: Mapping[str, Any]) -> list[str]:
    return [
        key if key.startswith("~") and value is None else f"{key}={_for_hydra(value)}"
        for key, value in settings.items()
    ]


def _for_hydra(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_for_hydra, value))}]"
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{_for_hydra(item)}' for key, item in value.items())}}}"
    if not isinstance(value, str) or PLAIN_FOR_HYDRA.fullmatch(value):
        return label(value)
    # A backslash is an escape only before a quote.
    escaped = re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), value)
    return f"'{escaped}'"


ALL_SETTINGS = {"args": _as_options, "overrides": _as_overrides}


def fill_placeholders(
    arguments: Sequence[str], config: Mapping[str, Any], run: Mapping[str, Any]
) -> list[str]:
    """`{key}` becomes a setting, or the run's seed or folder. A list fills several arguments when alone."""

    def stands_for_all(key: str) -> bool:
        return key in ALL_SETTINGS and key not in config

    def value_of(key: str) -> Any:
        if stands_for_all(key):
            return ALL_SETTINGS[key](_without_a_place(arguments, config))
        value = run[key] if key in run else keys.lookup(config, key)
        if value is keys.MISSING:
            known = [*config, *run, *ALL_SETTINGS]
            raise InputError(f"the command's {{{key}}} is not a setting; {nearest(key, known)}")
        return value

    def as_text(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0][0]
        # Within a longer argument, all settings are for a shell.
        return shlex.join(value_of(found[1])) if stands_for_all(found[1]) else label(value_of(found[1]))

    filled: list[str] = []
    for argument in arguments:
        whole = PLACEHOLDER.fullmatch(argument)
        if whole and whole[1] and isinstance(items := value_of(whole[1]), list):
            filled += map(label, items)
        else:
            filled.append(PLACEHOLDER.sub(as_text, argument))
    return filled


def _without_a_place(arguments: Sequence[str], config: Mapping[str, Any]) -> dict[str, Any]:
    placed = tuple(f"{key}." for key in placeholders(arguments))
    return {key: value for key, value in keys.flattened(config).items() if not f"{key}.".startswith(placed)}


def passes_all(arguments: Sequence[str], config: Mapping[str, Any]) -> bool:
    return any(key in ALL_SETTINGS and key not in config for key in placeholders(arguments))


def passed_settings(arguments: Sequence[str], config: Mapping[str, Any]) -> dict[str, Any]:
    """Those that `{args}` passes, and those with a placeholder that are true or false."""
    named, flat = placeholders(arguments), keys.flattened(config)
    flags = {key: value for key, value in flat.items() if key in named and isinstance(value, bool)}
    return flags | _without_a_place(arguments, config) if "args" in named and "args" not in config else flags


def placeholders(arguments: Sequence[str]) -> list[str]:
    return [key for argument in arguments for key in PLACEHOLDER.findall(argument) if key]

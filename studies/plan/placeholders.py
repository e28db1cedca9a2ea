"""`{KEY}` in a command's arguments."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from core.errors import InputError
from studies.plan.designs import label
from studies.spec import keys
from studies.spec.validation import nearest

PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
RUN_PLACEHOLDERS = ("seed", "dir", "upstream")


def fill_placeholders(
    arguments: Sequence[str], config: Mapping[str, Any], run: Mapping[str, Any]
) -> list[str]:
    """`{key}` becomes a setting, or the run's seed or folder. A list fills several arguments when alone."""

    def value_of(key: str) -> Any:
        value = run[key] if key in run else keys.lookup(config, key)
        if value is keys.MISSING:
            raise InputError(f"the command's {{{key}}} is not a setting; {nearest(key, [*config, *run])}")
        return value

    filled: list[str] = []
    for argument in arguments:
        whole = PLACEHOLDER.fullmatch(argument)
        if whole and whole[1] and isinstance(items := value_of(whole[1]), list):
            filled += map(label, items)
        else:
            filled.append(PLACEHOLDER.sub(lambda m: label(value_of(m[1])) if m[1] else m[0][0], argument))
    return filled


def placeholders(arguments: Sequence[str]) -> list[str]:
    return [key for argument in arguments for key in PLACEHOLDER.findall(argument) if key]

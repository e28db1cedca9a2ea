"""Settings that are named like secrets. Runs get their values, and nothing that is stored does."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from studies.spec.keys import texts_in

HIDDEN = "(hidden)"
SECRET_NAME = re.compile(
    r"(^|[._-])(api_?key|access_?key|secret(_?key)?|passw(or)?d|credentials?"
    r"|(hf|hub|api|auth|access|wandb|github)_?(token|key))$|^token$",
    re.IGNORECASE,
)
"""Not `key` or `pad_token`, which models have too."""


def is_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name))


def secrets_in(settings: Any) -> Iterator[str]:
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from filter(None, texts_in(value)) if is_secret(name) else secrets_in(value)
    elif isinstance(settings, list):
        for item in settings:
            yield from secrets_in(item)


def without_secrets(text: str, settings: Any) -> str:
    for secret in secrets_in(settings):
        text = text.replace(secret, HIDDEN)
    return text

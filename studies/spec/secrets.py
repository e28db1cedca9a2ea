"""Settings that are named like secrets. Runs get their values, and nothing that is stored does."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from studies.spec.keys import flattened

HIDDEN = "(hidden)"
SECRET_NAME = re.compile(
    r"(api[_-]?(key|token)|(access|secret|private)[_-]?key|passw(or)?d|passphrase"
    r"|(^|[._-])(secret|credentials?|(hf|hub|auth|access|wandb|github)[_-]?(token|key)))$",
    re.IGNORECASE,
)
DOUBTFUL_NAME = re.compile(r"(key|token)$", re.IGNORECASE)
"""Models have a `pad_token` and a `sort_key` too, so here the value must look like a credential."""
CREDENTIAL = re.compile(r"[A-Za-z0-9]{16}")
PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@\s]+:([^/@\s]+)@")
SHORT = 8
"""A shorter secret is hidden only as a whole word, since other words may hold it by chance."""


def _secrets_of(name: str, value: Any) -> list[str]:
    if type(value) is int:
        return [str(value)] if re.search("passw(or)?d$", name, re.IGNORECASE) else []
    if not isinstance(value, str) or not value or re.fullmatch(r"\$?\{.*\}", value):
        return []  # A placeholder, or a pointer such as Hydra's ${oc.env:KEY}.
    if SECRET_NAME.search(name) or (DOUBTFUL_NAME.search(name) and CREDENTIAL.search(value)):
        return [value]
    return PASSWORD_IN_ADDRESS.findall(value)


def _named(words: list | tuple, name: str) -> Iterator[tuple[str, Any]]:
    """Each item with the name that it goes by. In a command, `--api-key` names the word after it."""
    for before, word in zip(["", *words], words, strict=False):
        is_value = isinstance(before, str) and re.fullmatch(r"--[\w.-]+", before) and str(word)[:2] != "--"
        yield (before if is_value else name), word


def secrets_in(settings: Any, name: str = "") -> Iterator[str]:
    if isinstance(settings, Mapping):
        for key, value in settings.items():
            yield from secrets_in(value, _within(name, key))
    elif isinstance(settings, list | tuple):
        for own, item in _named(settings, name):
            yield from secrets_in(item, own)
    elif found := _secrets_of(name, settings):
        yield from found
    elif isinstance(settings, str):
        for key, value in re.findall(r"([\w.-]+)=(\S+)", settings):
            yield from _secrets_of(key, value)


def _within(outer: str, key: str) -> str:
    """All that is below `credentials` is secret."""
    return outer if re.search("credentials?$", outer, re.IGNORECASE) else str(key)


def hidden(settings: Any, name: str = "") -> Any:
    """A copy without the secrets' values."""
    if isinstance(settings, Mapping):
        return {key: hidden(value, _within(name, key)) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return [hidden(item, own) for own, item in _named(settings, name)]
    found = list(secrets_in(settings, name))
    return _replaced(str(settings), found) if found else settings


def hidden_study(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Under `labels` and `metrics`, a key is a name and no setting."""
    return {key: value if key in ("labels", "metrics") else hidden(value) for key, value in raw.items()}


def without_secrets(text: str, settings: Any) -> str:
    return _replaced(text, list(secrets_in(settings)))


def _replaced(text: str, secrets: list[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        edge = r"(?<!\w){}(?!\w)" if len(secret) < SHORT else "{}"
        text = re.sub(edge.format(re.escape(secret)), HIDDEN, text)
    return text


def scrub(path: Path, settings: Any) -> None:
    """Takes the secrets out of a file of text."""
    if secrets := list(secrets_in(settings)):
        text = path.read_bytes().decode(errors="surrogateescape")
        path.write_bytes(_replaced(text, secrets).encode(errors="surrogateescape"))


def check(config: Mapping, variants: Mapping | None, grid: Mapping | None, space: Mapping | None) -> None:
    """Raises `ValueError` for a secret that would name an arm, and for one that was left hidden."""
    choices = {key: dimension.choices for key, dimension in (space or {}).items()}
    for key, values in {**(grid or {}), **choices}.items():
        if any(secrets_in(values, key)):
            raise ValueError(f"{key!r} holds a secret, which would be in arms' names; vary it in `variants`")
    for settings in (config, *(variants or {}).values()):
        for key, value in flattened(settings or {}).items():
            if isinstance(value, str) and HIDDEN in value:
                raise ValueError(
                    f"the value of {key!r} was kept out of the store; put it in place of {HIDDEN}"
                )

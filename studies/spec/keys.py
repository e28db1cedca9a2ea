"""Dotted keys into nested settings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from core.errors import InputError

MISSING: Any = object()


def split(settings: Any, key: str) -> list[str]:
    """The path that a key means. A flat key with dots in it, as some tools write them, wins.

    So does one below a text, as with Hydra's `dataset: cifar` beside `dataset.batch: 32`.
    """
    if "." not in key or (isinstance(settings, Mapping) and key in settings):
        return [key]
    head, _, rest = key.partition(".")
    inner = settings.get(head) if isinstance(settings, Mapping) else None
    return [key] if isinstance(inner, str) else [head, *split(inner, rest)]


def lookup(settings: Any, key: str) -> Any:
    for part in split(settings, key):
        if not isinstance(settings, Mapping) or part not in settings:
            return MISSING
        settings = settings[part]
    return settings


def replaced(settings: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """A copy with one value set, which shares all that it leaves alone."""
    head, *rest = path
    if not rest:
        return {**settings, head: value}
    inner = settings.get(head)
    if not isinstance(inner, Mapping | None):
        raise InputError(f"{head!r} is {inner!r:.40}, so it has no key {'.'.join(rest)!r}")
    return {**settings, head: replaced(inner or {}, rest, value)}


def merged(base: Any, changes: Any) -> Any:
    """Mappings merge key by key; anything else is replaced."""
    if not isinstance(base, Mapping) or not isinstance(changes, Mapping):
        return changes
    return {**base, **{key: merged(base.get(key), value) for key, value in changes.items()}}


def overridden(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(settings)
    for key, value in overrides.items():
        if isinstance(value, Mapping):
            value = merged(lookup(result, key), value)
        result = replaced(result, split(result, key), value)
    return result


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Each value that isn't a mapping with keys, by its dotted key."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping) and value
        flat |= flattened(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def matches(settings: Mapping[str, Any], condition: Mapping[str, Any]) -> bool:
    """Whether each key has the condition's value, or one from its list."""
    found = {key: lookup(settings, key) for key in condition}
    return all(
        any(is_same(found[key], one) for one in [wanted, *(wanted if isinstance(wanted, list) else ())])
        for key, wanted in condition.items()
    )


def is_same(first: Any, second: Any) -> bool:
    """As `==`, except that true isn't 1."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_same, first, second))
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(is_same(first[key], second[key]) for key in first)
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)

"""Keeps a stored run's identity when its workload gains a setting."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from core.workload import Settings


def drop_defaults(config: dict[str, Any], settings: Settings, keys: Iterable[str]) -> None:
    """Take from `config`, a dump of `settings`, those of the dotted `keys` that have their default.

    A stage's config is part of its identity. So a setting whose default computes what runs stored before it
    did must stay out of it, or they would be computed again.
    """
    for key in keys:
        *path, name = key.split(".")
        group = reduce(getattr, path, settings)
        if getattr(group, name) == type(group).model_fields[name].default:
            reduce(dict.__getitem__, path, config).pop(name, None)

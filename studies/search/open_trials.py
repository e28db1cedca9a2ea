"""Trials of an Optuna objective, which names its settings only as it runs.

The first run to ask for a setting draws it, and stores it before using it. So all seeds of a trial get the
same values, also after a crash.
"""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from studies.reads.digests import digest
from studies.spec.model import SearchSpec
from studies.store.files import Files, stamp
from studies.store.manifest import Trial

TRIAL_KEY = "optuna_trial"
"""The setting that tells such trials' runs apart."""


@dataclass(frozen=True, eq=False)
class ObjectiveTrial:
    """Implements `core.workload.OpenTrial`, in a worker."""

    search: SearchSpec
    arm: str
    key: str
    earlier: Sequence[Trial]
    """As they stood when it began."""

    @property
    def number(self) -> int:
        return len(self.earlier)

    @property
    def folder(self) -> str:
        return _folder(self.key, self.number)

    def suggest(self, store: Files, name: str, dimension: dict[str, Any]) -> Any:
        from studies.search.sampling import draw

        if name not in (chosen := read_choices(store, self.key, self.number)):
            value = draw(self.search, self.arm, self.earlier, name, dimension)
            path = f"{self.folder}/{stamp()}.{digest(name)[:8]}.json"
            store.write(path, json.dumps([name, value, dimension]).encode())
            chosen = read_choices(store, self.key, self.number) or {name: (value, dimension)}
        return chosen[name][0]

    def should_prune(self, curve: Mapping[int, float]) -> bool:
        """With `early_stopping`, the search pauses the run itself."""
        from studies.search.sampling import is_below_median

        return self.search.early_stopping is None and is_below_median(self.search, self.earlier, curve)


def _folder(key: str, number: int) -> str:
    return f"searches/{key}/choices/{number}"


def read_choices(store: Files, key: str, number: int) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Each setting's value and range. Where two runs have both drawn one, the earlier counts."""
    chosen: dict[str, tuple[Any, dict[str, Any]]] = {}
    folder = _folder(key, number)
    for file in sorted(store.list(folder)):
        with contextlib.suppress(ValueError):  # Cut short by a crash, and so never used.
            name, value, dimension = json.loads(store.read(f"{folder}/{file}"))
            chosen.setdefault(name, (value, dimension))
    return chosen

"""A study's arms: the product of its variants, its grid and its ablation."""

import functools
import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from core.errors import InputError
from studies.spec import keys
from studies.spec.model import MOST_RUNS, Components, StudySpec
from studies.spec.validation import nearest
from studies.store.manifest import Arm

AblationName = Literal["leave_one_out", "only_one", "factorial"]
ONLY_ARM = "default"
BEST_ARM = "best"
FULL_ARM = "all"


class Ablation(NamedTuple):
    """Which components the arms beside `all` keep."""

    count: Callable[[int], int]
    arms: Callable[[Sequence[str]], Iterable[tuple[str, Sequence[str]]]]


ABLATIONS: dict[AblationName, Ablation] = {
    "leave_one_out": Ablation(
        lambda n: n, lambda parts: ((f"without-{out}", [p for p in parts if p != out]) for out in parts)
    ),
    "only_one": Ablation(lambda n: n, lambda parts: ((f"only-{kept}", [kept]) for kept in parts)),
    "factorial": Ablation(
        lambda n: 2**n - 2,
        lambda parts: (
            ("+".join(kept), kept)
            for size in range(len(parts) - 1, 0, -1)
            for kept in itertools.combinations(parts, size)
        ),
    ),
}


@dataclass(frozen=True)
class Design:
    arms: list[Arm]
    configs: dict[str, dict[str, Any]]
    baseline: str
    ablation: AblationName | None
    components: list[str]


def label(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def refuse_beyond_limit(runs: int) -> None:
    if runs > MOST_RUNS:
        size = f"{runs:,}" if runs < 10**15 else "more than 10^15"
        raise InputError(f"the study has {size} runs, and the limit is {MOST_RUNS:,}")


def expand(spec: StudySpec, defaults: Callable[[], Mapping[str, Any]], runs_per_arm: int) -> Design:
    """`defaults` gives the settings that hold where the study's `config` is silent."""
    name = next((name for name in ABLATIONS if getattr(spec, name) is not None), None)
    components = _ComponentList(name, getattr(spec, name), spec.config, defaults) if name else None
    variants, grid = spec.variants or {"": {}}, spec.grid or {}
    ablated = 1 + ABLATIONS[name].count(len(components.names)) if name and components else 1
    refuse_beyond_limit(len(variants) * math.prod(map(len, grid.values())) * ablated * runs_per_arm)

    subsets: list[tuple[str, Sequence[str] | None]] = [("", None)]
    if name and components:
        subsets = [(FULL_ARM, components.names), *ABLATIONS[name].arms(components.names)]
    arms, configs, seeds = [], {}, spec.seed_list
    for (variant, overrides), cell, (subset, kept) in itertools.product(
        variants.items(), _cells(spec), subsets
    ):
        parts = [variant, *(f"{key}={label(value)}" for key, value in cell.items()), subset]
        removal = components.keeping(kept) if components and kept is not None else []
        layers = [overrides or {}, cell, *removal]
        arm = Arm(
            name=",".join(filter(None, parts)) or (BEST_ARM if spec.search else ONLY_ARM),
            settings=functools.reduce(keys.merged, layers),
            variant=variant or None,
            grid=cell,
            components=None if kept is None else list(kept),
            seeds=seeds,
        )
        arms.append(arm)
        configs[arm.name] = functools.reduce(keys.overridden, layers, spec.config)
    if len(configs) < len(arms):
        raise InputError(
            f"two arms would be named {Counter(arm.name for arm in arms).most_common(1)[0][0]!r}"
        )
    _refuse_overlap(spec, components)
    baseline = spec.baseline or arms[0].name
    if baseline not in configs:
        raise InputError(f"the baseline {baseline!r} is not an arm; {nearest(baseline, list(configs))}")
    return Design(arms, configs, baseline, name, components.names if components else [])


def _cells(spec: StudySpec) -> list[dict[str, Any]]:
    grid = spec.grid or {}
    for key in {key for condition in spec.exclude for key in condition} - grid.keys():
        raise InputError(f"`exclude` names {key!r}, which is not in the grid; {nearest(key, list(grid))}")
    cells = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
    kept = [cell for cell in cells if not any(keys.matches(cell, condition) for condition in spec.exclude)]
    if not kept:
        raise InputError("`exclude` leaves the grid empty")
    return kept


def _refuse_overlap(spec: StudySpec, components: "_ComponentList | None") -> None:
    """Where two designs set one key the later would win, and arms would differ in name alone."""
    space = spec.search.space if spec.search else {}
    owners: dict[str, list[dict[str, Any]]] = {
        "variants": [overrides or {} for overrides in (spec.variants or {}).values()],
        "grid": [{key: value} for key, values in (spec.grid or {}).items() for value in values],
        "the ablation": components.keeping([]) if components else [],
        "search.space": [{key: value} for key, axis in space.items() for value in axis.choices or [axis.low]],
    }
    # Mappings merge, so two designs may each set their own keys within one.
    written = {name: {key for layer in layers for key in layer} for name, layers in owners.items()}
    ends = {
        name: {key for layer in layers for key in keys.flattened(layer)} for name, layers in owners.items()
    }
    for first, second in itertools.combinations(owners, 2):
        for key in sorted((ends[first] & (ends[second] | written[second])) | (written[first] & ends[second])):
            raise InputError(f"both {first} and {second} set {key!r}")


class _ComponentList:
    """The items of a list in the settings, or named components with the overrides that remove them."""

    def __init__(
        self,
        design: str,
        given: Components,
        config: Mapping[str, Any],
        defaults: Callable[[], Mapping[str, Any]],
    ) -> None:
        self._given = given
        if isinstance(given, dict):
            self.names = list(given)
            return
        items = keys.lookup(config, given)
        if items is keys.MISSING:
            items = keys.lookup(defaults(), given)
        if not isinstance(items, list) or not items:
            raise InputError(f"{design} names {given!r}, which should be a list in `config` with items in it")
        self._items = {label(item): item for item in items}
        if len(self._items) < len(items):
            raise InputError(f"{design} names {given!r}, which holds an item twice")
        self.names = list(self._items)

    def keeping(self, kept: Sequence[str]) -> list[dict[str, Any]]:
        if isinstance(self._given, str):
            return [{self._given: [self._items[name] for name in kept]}]
        return [overrides for name, overrides in self._given.items() if name not in kept]

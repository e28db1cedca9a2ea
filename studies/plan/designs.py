"""A study's arms: the product of its variants, its grid and its ablation."""

import functools
import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NoReturn

from core.errors import InputError
from studies.spec import keys
from studies.spec.model import MOST_RUNS, Components, StudySpec
from studies.spec.validation import nearest
from studies.store.manifest import Arm

AblationName = Literal["leave_one_out", "only_one", "factorial", "cumulative"]
ONLY_ARM = "default"
BEST_ARM = "best"
FULL_ARM = "all"


class Ablation(NamedTuple):
    """Which components the arms keep: the first one, which is the baseline, and the others."""

    count: Callable[[int], int]
    arms: Callable[[Sequence[str]], Iterable[tuple[str, Sequence[str]]]]
    first: Callable[[Sequence[str]], tuple[str, Sequence[str]]] = lambda parts: (FULL_ARM, parts)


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
    "cumulative": Ablation(
        lambda n: n,
        lambda parts: ((f"+{added}", parts[: at + 1]) for at, added in enumerate(parts)),
        lambda parts: ("none", []),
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
        subsets = [ABLATIONS[name].first(components.names), *ABLATIONS[name].arms(components.names)]
    arms, configs, seeds, cells = [], {}, spec.seed_list, _cells(spec)
    owners = _owners(spec, components)
    groups = _groups(spec, owners)
    _refuse_overlap(owners, groups, spec.config.keys())
    for (variant, overrides), cell, (subset, kept) in itertools.product(variants.items(), cells, subsets):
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
        chosen = {key: layer[key] for layer in layers for key in groups if key in layer}
        configs[arm.name] = functools.reduce(keys.overridden, [chosen, *layers], spec.config)
    if len(configs) < len(arms):
        raise InputError(
            f"two arms would be named {Counter(arm.name for arm in arms).most_common(1)[0][0]!r}"
        )
    _refuse_idle_changes(spec, getattr(spec, name) if name else None)
    return Design(arms, configs, _baseline(spec, arms), name, components.names if components else [])


def _baseline(spec: StudySpec, arms: list[Arm]) -> str:
    """With `across`, it may be named without a problem."""
    names = {arm.within(spec.across): arm.name for arm in reversed(arms)} | {a.name: a.name for a in arms}
    if spec.baseline and spec.baseline not in names:
        raise InputError(
            f"the baseline {spec.baseline!r} is not an arm; {nearest(spec.baseline, list(names))}"
        )
    return names[spec.baseline or arms[0].name]


def _refuse_idle_changes(spec: StudySpec, components: Components | None) -> None:
    """Changes that leave the settings as they were would give equal arms under different names."""

    def after(overrides: Mapping[str, Any]) -> str:
        return json.dumps(keys.overridden(spec.config, overrides), sort_keys=True)

    def refuse(what: str, overrides: Mapping[str, Any]) -> NoReturn:
        merges = any(isinstance(value, Mapping) for value in overrides.values())
        raise InputError(
            what + ("; a mapping is merged into `config`, and null removes it" if merges else "")
        )

    for name, overrides in components.items() if isinstance(components, dict) else ():
        if after(overrides) == after({}):
            refuse(f"removing {name!r} changes nothing, since `config` already has its settings", overrides)
    # Another variant that changes nothing may be meant as a control.
    for name, changes in (spec.variants or {}).items():
        for key, value in keys.flattened(changes or {}).items():
            if value == {} and isinstance(old := keys.lookup(spec.config, key), Mapping) and old:
                refuse(f"in the variant {name!r}, `{key}: {{}}` changes nothing", {key: value})
    for key, values in (spec.grid or {}).items():
        seen: dict[str, Any] = {}
        for value in (value for value in values if isinstance(value, Mapping)):
            if (twin := seen.setdefault(after({key: value}), value)) is not value:
                refuse(f"the grid's {label(twin)} and {label(value)} give the same {key!r}", {key: value})


def _cells(spec: StudySpec) -> list[dict[str, Any]]:
    grid = spec.grid or {}
    for key in {key for condition in spec.exclude for key in condition} - grid.keys():
        raise InputError(f"`exclude` names {key!r}, which is not in the grid; {nearest(key, list(grid))}")
    cells = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
    kept = [cell for cell in cells if not any(keys.matches(cell, condition) for condition in spec.exclude)]
    if not kept:
        raise InputError("`exclude` leaves the grid empty")
    return kept


def _owners(spec: StudySpec, components: "_ComponentList | None") -> dict[str, list[dict[str, Any]]]:
    """Each design's overrides, in the order in which the designs are applied."""
    space = spec.search.space if spec.search else {}
    return {
        "variants": [overrides or {} for overrides in (spec.variants or {}).values()],
        "grid": [{key: value} for key, values in (spec.grid or {}).items() for value in values],
        "the ablation": components.keeping([]) if components else [],
        "search.space": [{key: value} for key, axis in space.items() for value in axis.choices or [axis.low]],
    }


def _groups(spec: StudySpec, owners: Mapping[str, list[dict[str, Any]]]) -> list[str]:
    """Settings that are texts and yet have keys below them, as Hydra's groups do. For commands only."""
    layers = [layer for own in owners.values() for layer in own]
    written = {key for layer in layers for key in layer}
    heads = {key[:at] for key in written for at, letter in enumerate(key) if letter == "."}
    has_command = any(
        isinstance(entry, list) for entry in [spec.workload, *(s.workload for s in spec.stages)]
    )
    groups = []
    for head in sorted(heads):
        values = [layer[head] for layer in layers if head in layer] or [keys.lookup(spec.config, head)]
        if all(isinstance(value, str) for value in values):
            groups.append(head)
            below = [key for key in sorted(written - spec.config.keys()) if key.startswith(f"{head}.")]
            if below and not has_command:
                raise InputError(f"{head!r} is {values[0]!r:.40}, so there is no key {below[0]!r} in it")
    return groups


def _refuse_overlap(
    owners: Mapping[str, list[dict[str, Any]]], groups: Collection[str], flat: Collection[str]
) -> None:
    """Where two designs set one key the later would win, and arms would differ in name alone."""
    # Mappings merge, so two designs may each set their own keys within one.
    written = {name: {key for layer in layers for key in layer} for name, layers in owners.items()}
    ends = {
        name: {key for layer in layers for key in keys.flattened(layer)} for name, layers in owners.items()
    }
    for first, second in itertools.combinations(owners, 2):
        shared = (ends[first] & (ends[second] | written[second])) | (written[first] & ends[second])
        # A later value that is no mapping also replaces all that is below its key.
        replacing = {key for layer in owners[second] for key, v in keys.flattened(layer).items() if v != {}}
        below = ends[first].difference(flat)
        shared |= {key for key in replacing.difference(groups) if any(b.startswith(f"{key}.") for b in below)}
        for key in sorted(shared):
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

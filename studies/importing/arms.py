"""Foreign runs, sorted into arms and seeds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from core.errors import InputError
from studies.analysis import wording
from studies.importing import names
from studies.importing.found import Choices, Foreign
from studies.plan.designs import ONLY_ARM, label
from studies.spec.secrets import hidden
from studies.spec.validation import nearest
from studies.store.manifest import Arm

SPARSEST_GRID = 4
"""Arms that fill less than one cell in this many were sampled, and are no grid."""


@dataclass
class Sorted:
    arms: list[Arm]
    runs: list[list[int]]
    """For each arm, the run of each of its seeds."""
    configs: list[dict[str, Any]]
    """For each run."""
    keys: list[str]
    grid: dict[str, list[Any]]
    paired: bool


def sort(found: Foreign, choices: Choices, across: str | None) -> Sorted:
    known = list(dict.fromkeys(key for run in found.runs for key in run.settings))
    seed_key = (
        names.named(names.own_key(choices.seed), known, "--seed")
        if choices.seed
        else names.having(names.SEED, known)
    )
    keys = [names.named(names.own_key(key), known, "--arm") for key in choices.arms]
    seed_key = None if seed_key in keys else seed_key
    levels = {key: _levels(found, key) for key in known}
    settings = {key: [own[number] for number in numbers] for key, (own, numbers) in levels.items()}
    others = [key for key in known if key != seed_key and not names.BOOKKEEPING.fullmatch(names.plain(key))]
    telling = _telling([*keys, *others], {key: numbers for key, (_, numbers) in levels.items()})
    mixed = [key for key in telling if key not in keys] if keys else []
    keys = keys or telling
    if across:
        if across not in known:
            raise InputError(f"across: {across!r} isn't a setting; {nearest(across, known)}")
        keys = [*(key for key in keys if key != across), across]
        mixed = [key for key in mixed if key != across]
    members = defaultdict(list)
    for run in range(len(found.runs)):
        members[tuple(levels[key][1][run] for key in keys)].append(run)
    seeds = _Seeds(found, seed_key, mixed)
    arms, runs = [], []
    for own in members.values():
        cell = {key: settings[key][own[0]] for key in keys}
        by_seed = seeds.of(own)
        arms.append(Arm(name=_name(cell, across), settings=cell, grid=cell, seeds=list(by_seed)))
        runs.append(list(by_seed.values()))
    if len({arm.name for arm in arms}) < len(arms):
        raise InputError(
            f"two arms would have one name; choose other settings than {', '.join(keys)} with --arm"
        )
    grid = {key: _in_order(levels[key][0]) for key in keys}
    is_grid = math.prod(map(len, grid.values())) <= SPARSEST_GRID * len(arms)
    paired = seeds.are_known and _are_shared(arms)
    found.notes[:0] = [
        f"Arms are told apart by {wording.listing(keys, 12)}." if keys else "All runs are of one arm.",
        *([f"Runs of one arm differ in {wording.listing(mixed)}."] if mixed else []),
        *([] if len(arms) < 2 else [_pairing(seed_key if seeds.are_known else None, paired)]),
    ]
    kept = [key for key in known if key != seed_key]
    configs = [
        {key: settings[key][at] for key in kept if key in run.settings} for at, run in enumerate(found.runs)
    ]
    return Sorted(arms, runs, configs, keys, grid if is_grid else {}, paired)


def _levels(found: Foreign, key: str) -> tuple[list[Any], list[int]]:
    """A setting's distinct values, without secrets, and each run's place among them."""
    shown: dict[str, Any] = {}
    places: dict[str, int] = {}
    numbers = []
    for run in found.runs:
        if (text := repr(value := run.settings.get(key))) not in places:
            value = hidden(value, key)
            places[text] = len(shown) if repr(value) not in shown else list(shown).index(repr(value))
            shown.setdefault(repr(value), value)
        numbers.append(places[text])
    return list(shown.values()), numbers


def _telling(keys: Sequence[str], numbers: dict[str, list[int]]) -> list[str]:
    """Those that split the runs further than the keys before them.

    Sampled settings are each enough by themselves, and all count.
    """
    telling: list[str] = []
    count = 1
    for key in dict.fromkeys(keys):
        split = len(set(zip(*(numbers[one] for one in [*telling, key]), strict=True)))
        if split > count or (count == len(numbers[key]) > 4 and len(set(numbers[key])) > 1):
            telling.append(key)
            count = split
    return telling


def _name(cell: dict[str, Any], across: str | None) -> str:
    words = [key for key, value in cell.items() if isinstance(value, str) and key != across]
    parts = [
        value if words[:1] == [key] else f"{key}={label(value)}"
        for key, value in cell.items()
        if value is not None
    ]
    return ",".join(parts) or ONLY_ARM


def _in_order(values: list[Any]) -> list[Any]:
    return sorted(values) if all(type(value) in (int, float) for value in values) else values


class _Seeds:
    def __init__(self, found: Foreign, key: str | None, mixed: list[str]) -> None:
        self._found, self._key, self._mixed = found, key, mixed
        values: list[Any] = [run.settings.get(key) for run in found.runs] if key else [None]
        self.are_known = None not in values
        if all(type(value) is int and abs(value) < 2**63 for value in values):
            self._numbers = values
        else:
            places = {text: at for at, text in enumerate(dict.fromkeys(map(str, values)))}
            self._numbers = [places[str(value)] for value in values]

    def of(self, runs: list[int]) -> dict[int, int]:
        """One arm's runs by seed. A second try stands in for one that failed."""
        if not self.are_known:
            return dict(enumerate(runs))
        chosen: dict[Any, int] = {}
        for run in runs:
            rival = chosen.setdefault(self._numbers[run], run)
            if self._found.runs[rival].status != "done":
                chosen[self._numbers[run]] = run
            elif rival != run and self._found.runs[run].status == "done":
                raise self._twins(rival, run)
        return dict(sorted(chosen.items()))

    def _twins(self, first: int, second: int) -> InputError:
        found = self._found
        a, b = (found.runs[run].settings for run in (first, second))
        advice = "name what sets them apart with --arm, or take one out"
        for key in [key for key in self._mixed if a.get(key) != b.get(key)][:1]:
            advice = f"add --arm {key!r}"
        seed = a[self._key or ""]
        return InputError(
            f"{found.place(first)} and {found.place(second)} are both seed {seed} of one arm; {advice}"
        )


def _are_shared(arms: list[Arm]) -> bool:
    """Whether pairing would keep most of every arm's runs."""
    widest = set(max(arms, key=lambda arm: len(arm.seeds)).seeds)
    return all(2 * len(widest.intersection(arm.seeds)) > len(arm.seeds) for arm in arms)


def _pairing(seed_key: str | None, paired: bool) -> str:
    if paired:
        return f"Runs are paired by {seed_key}."
    cause = (
        f"The arms don't share their values of {seed_key}" if seed_key else "No seed is known for each run"
    )
    return f"{cause}, so tests are unpaired."

"""The contrasts that each design asks for: main effects, interactions, and what each component does."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations, product
from math import comb
from typing import Any

from studies.analysis.contrasts import Contrast
from studies.analysis.wording import level
from studies.store.manifest import Arm, Manifest

VARIANT = "variant"
COMPONENTS = ("components",)
"""A key that no setting's name can equal."""

Place = dict[Hashable, Any]
"""Where an arm stands in the design: its level of each factor."""


def factors(manifest: Manifest) -> dict[str, list[str]]:
    """The settings that the grid crosses, with their levels. Variants count as one more."""
    found = {key: [level(value) for value in values] for key, values in manifest.grid.items()}
    variants = list(dict.fromkeys(arm.variant for arm in manifest.arms if arm.variant is not None))
    if found or manifest.design:
        found.setdefault(VARIANT, variants)
    return {key: levels for key, levels in found.items() if len(levels) > 1}


def place(arm: Arm) -> Place:
    levels = {key: level(value) for key, value in arm.grid.items()}
    variant = VARIANT if VARIANT not in levels else (VARIANT,)
    return {variant: arm.variant, COMPONENTS: frozenset(arm.components or ()), **levels}  # type: ignore[dict-item]


class _Layout:
    def __init__(self, manifest: Manifest) -> None:
        self.places = {at: place(arm) for at, arm in enumerate(manifest.arms) if arm.role == "arm"}

    def grouper(self, *keys: Hashable) -> Callable[[Sequence[tuple]], list[list[int]]]:
        """Gives the arms at some levels of `keys`, once for each setting of all the other factors."""
        slices: dict[tuple, dict[tuple, int]] = defaultdict(dict)
        for at, levels in self.places.items():
            rest = tuple(value for key, value in levels.items() if key not in keys)
            slices[rest][tuple(levels[key] for key in keys)] = at
        return lambda wanted: [
            [arms[cell] for cell in wanted]
            for arms in slices.values()
            if all(cell in arms for cell in wanted)
        ]


def contrasts(manifest: Manifest) -> list[Contrast]:
    layout = _Layout(manifest)
    # Separate problems are averaged over, and not compared.
    found = [*_grid(layout, {key: own for key, own in factors(manifest).items() if key != manifest.across})]
    if manifest.design == "factorial":
        found += _shapley(layout, manifest.components)
    elif manifest.design == "cumulative":
        found += _additions(layout, manifest.components)
    elif manifest.design:
        found += _components(layout, manifest.components, alone=manifest.design == "only_one")
    return [contrast for contrast in found if contrast.groups]


def _grid(layout: _Layout, levels: dict[str, list[str]]) -> Iterator[Contrast]:
    """Each level against the first; and how much that difference changes with a second setting."""
    for key, (first, *others) in levels.items():
        groups = layout.grouper(key)
        for other in others:
            labels = {"kind": "main", "term": f"{key}: {other} vs {first}"}
            yield Contrast(labels, groups([(other,), (first,)]))
    for (a, (a0, *a_others)), (b, (b0, *b_others)) in combinations(levels.items(), 2):
        groups = layout.grouper(a, b)
        for a1, b1 in product(a_others, b_others):
            labels = {"kind": "interaction", "term": f"{a}={a1} × {b}={b1}"}
            yield Contrast(labels, groups([(a1, b1), (a1, b0), (a0, b1), (a0, b0)]), (1, -1, -1, 1))


def _components(layout: _Layout, components: list[str], alone: bool) -> Iterator[Contrast]:
    groups, everything = layout.grouper(COMPONENTS), frozenset(components)
    for name in components:
        kept = frozenset([name]) if alone else everything - {name}
        yield Contrast(
            {"kind": "alone" if alone else "removal", "term": name}, groups([(kept,), (everything,)])
        )


def _additions(layout: _Layout, components: list[str]) -> Iterator[Contrast]:
    groups = layout.grouper(COMPONENTS)
    for at, name in enumerate(components):
        with_it, before = frozenset(components[: at + 1]), frozenset(components[:at])
        yield Contrast({"kind": "addition", "term": name}, groups([(with_it,), (before,)]))


def _shapley(layout: _Layout, components: list[str]) -> Iterator[Contrast]:
    groups = layout.grouper(COMPONENTS)
    for name in components if len(components) > 1 else ():
        weights = shapley_weights(name, components)
        subsets = [(subset,) for subset in weights]
        yield Contrast({"kind": "shapley", "term": name}, groups(subsets), list(weights.values()))


def shapley_weights(name: str, components: list[str]) -> dict[frozenset[str], float]:
    """A component's Shapley value, as a weight for each non-empty subset's score.

    No model is trained on nothing, so the empty set's score is extrapolated: v(a) + v(b) - v(a, b), averaged
    over pairs. That is exact for additive effects, and it moves all components' values alike.
    """
    total = len(components)
    weights: dict[frozenset[str], float] = defaultdict(float)
    others = [other for other in components if other != name]
    for size in range(total):
        share = 1 / (total * comb(total - 1, size))
        for subset in map(frozenset, combinations(others, size)):
            weights[subset | {name}] += share
            weights[subset] -= share
    share = weights.pop(frozenset()) / comb(total, 2)
    for a, b in combinations(components, 2):
        weights[frozenset([a])] += share
        weights[frozenset([b])] += share
        weights[frozenset([a, b])] -= share
    return {subset: weight for subset, weight in weights.items() if abs(weight) > 1e-12}

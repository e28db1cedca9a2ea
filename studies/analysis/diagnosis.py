"""Signs, in a study's results, that it can't answer what it asks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING

import numpy as np

from studies.analysis import statistics, wording
from studies.spec.keys import flattened
from studies.store.manifest import Arm, Manifest
from studies.store.naming import shorter_names

if TYPE_CHECKING:
    from studies.analysis.scores import Scores

OF_THE_MACHINE = re.compile(
    r"(^|[\W_])(\w*time|secs?|seconds?|ms|minutes|hours|duration|elapsed|latency|speed|throughput|fps|mem|memory)"
    r"($|[\W_])",
    re.IGNORECASE,
)
"""Metrics that differ between two runs of the very same thing."""
ENOUGH = 3
"""So many values must agree, since one or two accuracies do so by chance."""
SEED_IGNORED = (
    "The seed is ignored: each arm's seeds gave the same results, so differences have no interval. If nothing"
    " is random, they are exact, and `seeds: 1` will do. Otherwise pass on the seed, as {seed} or run.seed,"
    " also to any library that sets its own, such as Hugging Face's TrainingArguments."
)
MOST_NAMED = 3


def doubts(scores: Scores) -> list[str]:
    return [*[SEED_IGNORED] * ignores_the_seed(scores), *_equal_arms(scores), *_unknown_metrics(scores)]


def _outcomes(scores: Scores) -> np.ndarray:
    """[M, A, S], without timings."""
    return scores.values[[not OF_THE_MACHINE.search(metric) for metric in scores.metrics]]


def ignores_the_seed(scores: Scores) -> bool:
    folds, values = scores.manifest.folds or 1, _outcomes(scores)
    if values.shape[2] % folds:
        return False
    by_seed = values.reshape(*values.shape[:2], values.shape[2] // folds, folds).swapaxes(2, 3)
    repeats = np.maximum(np.isfinite(by_seed).sum(axis=3) - 1, 0)
    is_all_there = not scores.unfinished.any()
    return bool(repeats.sum() >= (2 if is_all_there else ENOUGH) and statistics.is_steady(by_seed).all())


def without_repeats(scores: Scores) -> Scores:
    """Where the seed is ignored, the folds of a second seed would count the first one's twice."""
    folds = scores.manifest.folds
    if not folds or not ignores_the_seed(scores):
        return scores
    is_first = scores.planned.cumsum(axis=1) <= folds
    values = np.where(is_first, scores.values, np.nan)
    return replace(scores, values=values, planned=scores.planned & is_first)


def equal_arms(scores: Scores) -> list[list[Arm]]:
    """Sets of arms that have the same results, wherever both have one."""
    values, arms = _outcomes(scores), scores.manifest.arms
    first_seed = np.nan_to_num(values[..., :1], nan=np.inf).swapaxes(0, 1)
    candidates: dict[bytes, list[int]] = {}
    for at in np.flatnonzero(np.isfinite(first_seed).any(axis=(1, 2))).tolist():
        if arms[at].role != "arm":
            continue
        # Whole numbers, as an accuracy of 0 or 1, are often equal for good reason.
        equals = candidates.setdefault(first_seed[at].tobytes(), [at])
        own, other = values[:, at], values[:, equals[0]]
        shared = np.isfinite(own) & np.isfinite(other)
        if at != equals[0] and (own == other)[shared].all() and (own[shared] % 1 != 0).sum() >= ENOUGH:
            equals.append(at)
    return [[arms[at] for at in equals] for equals in candidates.values() if len(equals) > 1]


def _equal_arms(scores: Scores) -> Iterator[str]:
    by_keys: dict[tuple[str, ...], list[Arm]] = {}
    for equals in equal_arms(scores):
        settings = [flattened(arm.settings) for arm in equals]
        keys = {
            key
            for own in settings
            for key in own
            if any(other.get(key) != own[key] for other in settings[:2])
        }
        by_keys.setdefault(tuple(sorted(keys)), equals)
    for differing, equals in list(by_keys.items())[:MOST_NAMED]:
        names = wording.listing([arm.name for arm in equals], MOST_NAMED)
        if differing:
            cause = f"{wording.listing(differing)} changed nothing"
            yield f"{names} have the same results, so {cause}. Does the code read it?"
        else:
            yield f"{names} have the same results{'' if scores.manifest.imported else ' and settings'}."


def _unknown_metrics(scores: Scores) -> Iterator[str]:
    """A later stage may still report one, so this waits for a whole seed."""
    manifest = scores.manifest
    if not (scores.planned & ~scores.unfinished & ~scores.pruned).any():
        return
    reported = {name for metric in scores.metrics for name in shorter_names(metric)}
    for name in dict.fromkeys([*manifest.directions, *manifest.margins]):
        if name not in reported and (
            near := get_close_matches(name, reported - manifest.directions.keys(), 1)
        ):
            yield f"`metrics` names {name!r}, which no run reported; did you mean {near[0]!r}?"
        elif name not in reported and not scores.unfinished.any():
            yield f"`metrics` names {name!r}, which no run reported."


def selection_notes(manifest: Manifest, is_selected: Sequence[tuple[str, bool]]) -> list[str]:
    """`is_selected` says for each metric whether its values come from a curve."""
    metric, direction = manifest.select or ("", "min")
    final = [name for name, selected in is_selected if not selected]
    if len(final) == len(is_selected):
        return [f"`select` names {metric!r}, of which no run has a curve, so these are final values."] * bool(
            final
        )
    note = f"Each value is from the step where {metric} was {'lowest' if direction == 'min' else 'highest'}"
    return [note + (f", but for {wording.listing(final)}, without a curve." if final else ".")]

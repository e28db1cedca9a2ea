"""`table`: each arm's mean and interval for each metric."""

from itertools import chain

import numpy as np

from studies.analysis import ranking, statistics, stopping, wording
from studies.analysis.answer import Row
from studies.analysis.contrasts import records
from studies.analysis.scores import Scores, Selection

COLUMNS = {
    "arm": "string",
    "metric": "string",
    "mean": "double",
    "ci_low": "double",
    "ci_high": "double",
    "n": "int64",
    "sd": "double",
    "failed": "int64",
    "missing": "int64",
    "best": "bool",
    "kind": "string",
    "se": "double",
    "diverged": "int64",
    "pruned": "int64",
    "across": "string",
    "mean_rank": "double",
}


def rows(scores: Scores, selection: Selection) -> list[Row]:
    """Arm by arm and metric by metric. With `across`, each problem's row and then that of their mean.

    A seed without a value has `failed`, has `diverged` or is `missing`; some of the last are `pruned`.
    """
    # A method may report what no arm does, such as its time for an item.
    metrics = scores.shown_metrics(selection, chain.from_iterable(scores.methods.values()))
    found = _arm_rows(scores, selection, [metric for metric in metrics if metric in scores.metric_place])
    for kind, figures in (("no learning", scores.methods), ("published", scores.manifest.published)):
        found += [
            dict.fromkeys(COLUMNS) | {"arm": label, "metric": metric, "mean": values[metric], "kind": kind}
            for label, values in figures.items()
            for metric in metrics
            if metric in values
        ]
    return found


def _arm_rows(scores: Scores, selection: Selection, metrics: list[str]) -> list[Row]:
    across, chosen = scores.manifest.across, scores.arms(selection)
    if not metrics:
        return []
    problems: dict[str | None, dict[str, int]] = {}
    for arm in chosen:
        problems.setdefault(arm.problem(across), {})[arm.within(across)] = scores.place[arm.name]
    names = list(dict.fromkeys(arm.within(across) for arm in chosen))
    blocks = [(problem, {name: [at] for name, at in arms.items()}) for problem, arms in problems.items()]
    # A mean over fewer problems couldn't be set beside the others.
    whole = [name for name in names if all(name in arms for arms in problems.values())]
    if len(problems) > 1 and whole:
        blocks.append((None, {name: [arms[name] for arms in problems.values()] for name in whole}))
    found: dict[str, list[list[Row]]] = {name: [[] for _ in metrics] for name in names}
    for problem, places in blocks:
        columns, applies = _figures(scores, metrics, np.array(list(places.values())))
        own, lines = list(places), records({key: array[applies] for key, array in columns.items()})
        for (metric, at), line in zip(np.argwhere(applies).tolist(), lines, strict=True):
            line |= {"arm": own[at], "metric": metrics[metric], "across": problem, "kind": "arm"}
            found[own[at]][metric].append(line)
    return [row for by_metric in found.values() for lines in by_metric for row in lines]


@np.errstate(all="ignore")
def _figures(
    scores: Scores, metrics: list[str], arms: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Columns [M, A] for the means of groups of arms [A, G], and where they apply."""
    at, manifest = np.array([scores.metric_place[metric] for metric in metrics]), scores.manifest
    each = scores.values[at][:, arms]  # [M, A, G, S]
    values, step = each.mean(axis=2), scores.steps[at][:, None] / arms.shape[1]
    found = statistics.estimate(values, step, statistics.magnitude(values), manifest.folds)
    margin = (
        statistics.critical(found.n - 1.0, stopping.nominal(statistics.ALPHA, manifest.looks)) * found.error
    )
    absent = scores.planned[arms].all(axis=1) & np.isnan(values)
    failed, diverged, pruned = (
        (absent & kind[arms].any(axis=1)).sum(axis=2)
        for kind in (scores.failed, scores.diverged, scores.pruned & ~scores.failed)
    )
    signs = np.array(
        [[_sign(scores, metric, arms[n > 0])] for metric, n in zip(metrics, found.n, strict=True)]
    )
    lost, merits = scores.lost[at][:, arms], np.where(found.n > 1, signs * found.mean, np.nan)
    columns = {
        "mean": found.mean,
        "ci_low": found.mean - margin,
        "ci_high": found.mean + margin,
        "n": found.n,
        "sd": found.sd,
        "se": found.sd * np.sqrt(statistics.share_of_variance(found.n, manifest.folds)),
        "failed": failed - diverged,
        "diverged": diverged,
        "pruned": pruned,
        "missing": absent.sum(axis=2) - failed,
        "best": ranking.among_the_best(scores, metrics, arms, merits, margin) & ~lost.any(axis=2),
        "mean_rank": np.full(found.n.shape, np.nan),
    }
    if arms.shape[1] > 1:
        # Where an arm has lost seeds, it comes last.
        by_problem = np.where(
            lost, -np.inf * signs[..., None] ** 2, signs[..., None] * statistics.moments(each)[1]
        )
        columns["mean_rank"] = ranking.mean_ranks(by_problem)
    return columns, scores.applicable[at][:, arms].all(axis=2)


def _sign(scores: Scores, metric: str, arms: np.ndarray) -> float:
    """What makes more better. NaN where these arms can't be ranked."""
    direction = None if _is_unlike(scores, metric, arms) else scores.direction(metric)
    return {"max": 1.0, "min": -1.0, None: np.nan}[direction]


def _is_unlike(scores: Scores, metric: str, arms: np.ndarray) -> bool:
    """Whether the metric measures different things in some of the arms."""
    measures = scores.measures(metric)[arms]
    return bool((measures != measures[:1]).any())


def notes(scores: Scores, selection: Selection, rows: list[Row]) -> list[str]:
    """What a reader must know to trust the rows."""
    found, places = [], np.array([scores.place[arm.name] for arm in scores.arms(selection)], int)
    names, planned = [arm.name for arm in scores.manifest.arms], scores.planned.sum(axis=1)
    if any(row["best"] for row in rows):
        found.append("Arms are told apart by moderated t-tests (Smyth 2004) at 5%, with Benjamini-Hochberg.")
    if scores.manifest.looks and len(set(planned[places].tolist())) > 1:
        found.append("Arms got seeds until their verdict was settled. Intervals allow for that.")
    if any(row["sd"] == 0 and row["ci_low"] is None for row in rows):
        found.append(f"A mean without an interval was the same in every {scores.unit}.")
    kinds = {
        "Diverged": scores.diverged,
        "Failed": scores.failed & ~scores.diverged,
        "Unfinished": scores.unfinished & ~scores.failed,
    }
    for label, counts in ((label, kind.sum(axis=1)) for label, kind in kinds.items()):
        if short := [f"{names[at]} ({counts[at]} of {planned[at]})" for at in places if counts[at]]:
            found.append(f"{label} {scores.unit}s: {wording.listing(short)}.")
    metrics = list(dict.fromkeys(row["metric"] for row in rows if row["kind"] == "arm"))
    shown = np.ix_(np.array([scores.metric_place[metric] for metric in metrics], int), places)
    if metrics and (scores.lost[shown] & np.isfinite(scores.values[shown]).any(axis=2)).any():
        found.append("An arm that lost seeds shows the mean of the rest, and can't be among the best.")
    unlike = [m for m in metrics if _is_unlike(scores, m, places[np.isfinite(scores.means(m)[places])])]
    if unlike:
        found.append(
            f"No arm is best on {wording.listing(unlike, 3)}: it isn't the same measure in all arms."
        )
    return [*found, *scores.cautions]

"""`table`: each arm's mean and interval for each metric."""

from collections import Counter
from functools import partial
from itertools import chain

import numpy as np

from studies.analysis import statistics, wording
from studies.analysis.answer import Answer, Row
from studies.analysis.contrasts import records
from studies.analysis.scores import Scores, Selection
from studies.analysis.sheet import BOLD, Cell, Sheet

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
}
LABELS = {"no learning": " (no learning)", "published": " (published)", "arm": ""}


def table(scores: Scores, selection: Selection, transpose: bool | None = False) -> Answer:
    """With `transpose=None`, metrics go down the side when there are many more of them than arms."""
    arms = [arm.name for arm in scores.arms(selection)]
    # A method may report what no arm does, such as its time for an item.
    metrics = scores.shown_metrics(selection, chain.from_iterable(scores.methods.values()))
    by_metric = [_arm_rows(scores, arms, metric) for metric in metrics if metric in scores.metrics]
    rows = [row for of_arm in zip(*by_metric, strict=True) for row in of_arm if row is not None]
    for kind, figures in (("no learning", scores.methods), ("published", scores.manifest.published)):
        rows += [
            dict.fromkeys(COLUMNS) | {"arm": label, "metric": metric, "mean": values[metric], "kind": kind}
            for label, values in figures.items()
            for metric in metrics
            if metric in values
        ]
    return Answer(COLUMNS, rows, partial(_sheets, scores, arms, metrics, rows, transpose))


def _arm_rows(scores: Scores, arms: list[str], metric: str) -> list[Row | None]:
    places = [scores.place[arm] for arm in arms]
    values, step = scores.of(metric)[places], scores.step(metric)
    found = statistics.estimate(values, step, statistics.magnitude(values))
    absent = scores.planned[places] & np.isnan(values)
    failed = (absent & scores.failed[places]).sum(axis=1)
    columns = {
        "mean": found.mean,
        "ci_low": found.mean - found.margin,
        "ci_high": found.mean + found.margin,
        "n": found.n,
        "sd": found.sd,
        "failed": failed,
        "missing": absent.sum(axis=1) - failed,
        "best": _among_the_best(values, found, step, scores.direction(metric)),
    }
    return [
        {"arm": arm, "metric": metric, **row, "kind": "arm"} if applies else None
        for arm, row, applies in zip(arms, records(columns), scores.applies(metric)[places], strict=True)
    ]


def _among_the_best(
    values: np.ndarray, found: statistics.Estimates, step: float, direction: str | None
) -> np.ndarray:
    """The best arm, and each that a paired test can't tell from it. One seed or a dead heat wins nothing."""
    rivals = found.n > 1
    if direction is None or rivals.sum() < 2 or np.nanmin(values[rivals]) == np.nanmax(values[rivals]):
        return np.zeros(len(values), bool)
    best = np.argmax(np.where(rivals, found.mean if direction == "max" else -found.mean, -np.inf))
    sizes = statistics.magnitude(values)
    behind = statistics.estimate(values - values[best], step, np.maximum(sizes, sizes[best]))
    # Equal differences allow no paired test, but the arms' own intervals may still lie apart.
    apart = behind.tied & (np.abs(behind.mean) > found.margin + found.margin[best])
    return rivals & ~apart & ~(statistics.adjust(behind.p) <= statistics.ALPHA)


def _sheets(
    scores: Scores, arms: list[str], metrics: list[str], rows: list[Row], transpose: bool | None
) -> list[Sheet]:
    counts = Counter(row["n"] for row in rows if row["n"])
    usual = counts.most_common(1)[0][0] if counts else 0
    cells: dict[tuple[str, str], dict[str, Cell]] = {("arm", arm): {} for arm in arms}
    for row in rows:
        cells.setdefault((row["kind"], row["arm"]), {})[row["metric"]] = _cell(row, usual)
    labels = [name + LABELS[kind] for kind, name in cells]
    headings = [wording.with_arrow(metric, scores.direction(metric)) for metric in metrics]
    blank = Cell(wording.BLANK, number=True)
    grid = [[of_arm.get(metric, blank) for metric in metrics] for of_arm in cells.values()]
    what = f"mean ± 95% interval over {usual} seeds" if usual > 1 else "one seed, so no intervals"
    title = f"{scores.manifest.name}: {what if usual else 'no results yet'}"
    notes = _notes(scores, arms, rows)
    if transpose or (transpose is None and len(metrics) > max(len(labels), 4)):
        turned = [[Cell(name), *line] for name, *line in zip(headings, *grid, strict=True)]
        return [Sheet(["metric", *labels], turned, title, notes)]
    lines = [[Cell(label), *line] for label, line in zip(labels, grid, strict=True)]
    return [Sheet(["arm", *headings], lines, title, notes, {len(arms): ""})]


def _cell(row: Row, usual: int) -> Cell:
    if row["n"] == 0:
        return Cell("failed" if row["failed"] else "missing", number=True)
    seeds = f" (n={row['n']})" if row["n"] not in (None, usual) else ""
    return Cell(wording.figure(row["mean"], wording.margin_of(row)) + seeds, True, bool(row["best"]))


def _notes(scores: Scores, arms: list[str], rows: list[Row]) -> list[str]:
    notes = []
    if any(row["best"] for row in rows):
        notes.append(BOLD + "the best arm and all that can't be told from it.")
    if any(row["sd"] == 0 and row["ci_low"] is None for row in rows):
        notes.append("A mean without an interval was the same in every seed.")
    waiting = scores.unfinished & ~scores.failed
    for label, seeds in (("Failed", scores.failed.sum(axis=1)), ("Unfinished", waiting.sum(axis=1))):
        planned = scores.planned.sum(axis=1)
        places = ((arm, scores.place[arm]) for arm in arms)
        if short := [f"{arm} ({seeds[at]} of {planned[at]})" for arm, at in places if seeds[at]]:
            notes.append(f"{label} seeds: {wording.listing(short)}.")
    return [*notes, *scores.cautions]

"""`effects`: what each setting and component does, and which settings mattered to a search."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from core.workload import Direction
from studies.analysis import comparison, contrasts, designs, searches, statistics, wording
from studies.analysis.answer import Answer, Row
from studies.analysis.labels import Labels
from studies.analysis.scores import Scores, Selection
from studies.analysis.searches import SearchSummary
from studies.analysis.sheet import Cell, Sheet

COLUMNS = (
    {"kind": "string", "term": "string"}
    | contrasts.COLUMNS
    | {"seed_noise": "double", "rank": "int64", "search": "string", "importance": "double"}
)
KINDS = {
    "main": ("setting", "Main effects: each level minus the first, averaged over the other settings"),
    "interaction": ("settings", "Interactions: what two changes do together, beyond the sum of each alone"),
    "removal": ("removed", "Components, by what their removal costs: without it, minus with all"),
    "alone": ("kept", "Components, by how well each does alone: with only it, minus with all"),
    "addition": ("added", "Components, in the order added: with it, minus the arm before"),
    "shapley": ("component", "Shapley values: what each component adds, averaged over all orders"),
}
MOST_INTERACTIONS = 6
"""For each metric, on a sheet. Significant ones are shown however many they are."""


def effects(scores: Scores, selection: Selection, searched: Sequence[SearchSummary] = ()) -> Answer:
    metrics = scores.tested_metrics(selection)
    rows = contrasts.judge(scores, designs.contrasts(scores.manifest), metrics)
    groups: dict[tuple[str, str], list[Row]] = {(kind, metric): [] for kind in KINDS for metric in metrics}
    noise = {metric: seed_noise(scores, metric) for metric in metrics}
    for row in rows:
        groups[row["kind"], row["metric"]].append(row)
    for (_, metric), group in groups.items():
        group.sort(key=partial(_order, scores.manifest.components, scores.direction(metric)))
        for rank, row in enumerate(group, 1):
            row["seed_noise"], row["rank"] = noise[metric], None if row["delta"] is None else rank
    rows = [row for group in groups.values() for row in group]
    importances = [dict.fromkeys(COLUMNS) | row for search in searched for row in search.importance_rows()]
    return Answer(COLUMNS, rows + importances, partial(_sheets, scores, selection, rows, searched))


def seed_noise(scores: Scores, metric: str) -> float | None:
    """The standard deviation between seeds of one arm, pooled over arms."""
    values = scores.of(metric)[[arm.role == "arm" for arm in scores.manifest.arms]]
    found = statistics.estimate(values, 0.0, statistics.magnitude(values))
    several = found.n > 1
    if not several.any():
        return None
    return float(np.sqrt(np.average(found.sd[several] ** 2, weights=found.n[several] - 1)))


def _order(components: list[str], direction: Direction | None, row: Row) -> float:
    """The most useful component first, or else the largest effect."""
    if row["kind"] == "addition":
        return components.index(row["term"])
    if row["delta"] is None:
        return np.inf
    if direction is None or row["kind"] in ("main", "interaction"):
        return -abs(row["delta"])
    gain = row["delta"] if direction == "max" else -row["delta"]
    return gain if row["kind"] == "removal" else -gain


def _sheets(
    scores: Scores, selection: Selection, rows: list[Row], searched: Sequence[SearchSummary]
) -> list[Sheet]:
    def heading(row: Row) -> str:
        noise = "" if row["seed_noise"] is None else f" (seed noise {row['seed_noise']:.2g})"
        return wording.with_arrow(row["metric"], scores.direction(row["metric"])) + noise

    sheets, labels = [], Labels(scores.manifest.labels)
    kinds = list(dict.fromkeys(row["kind"] for row in rows))
    for kind in kinds:
        every = [row for row in rows if row["kind"] == kind]
        shown = [row for row in every if kind != "interaction" or _stands_out(row)]
        notes = []
        if len(shown) < len(every):
            notes.append(f"Smaller and unresolved, so only in CSV and JSON: {len(every) - len(shown)} more.")
        if kind == kinds[-1]:
            notes.append("± is the adjusted 95% interval. Seed noise is an arm's standard deviation.")
            notes += comparison.family_notes(scores, selection, rows)
        lines = [
            [Cell(row["term"]), *own] for row, own in zip(shown, comparison.cells(scores, shown), strict=True)
        ]
        column, title = KINDS[kind]
        header = [column, "effect", *comparison.HEADER[1:]]
        sheets.append(labels.applied(Sheet(header, lines, title, notes, comparison.headings(shown, heading))))
    return sheets + [sheet for search in searched for sheet in searches.sheets(search)]


def _stands_out(row: Row) -> bool:
    return row["significant"] or (row["rank"] or np.inf) <= MOST_INTERACTIONS

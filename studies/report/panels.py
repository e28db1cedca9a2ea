"""Which plots a study gets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations, islice, product, zip_longest

import numpy as np
from duckdb import DuckDBPyConnection
from markupsafe import Markup

from studies.analysis import curves, designs, wording
from studies.analysis.answer import Row
from studies.analysis.effects import seed_noise
from studies.analysis.scores import Scores, Selection
from studies.analysis.searches import SearchSummary
from studies.report import plots
from studies.report.canvas import COLOURS

MOST_PANELS = 12
MOST_ROWS = 30
SETTINGS_PLOTTED = 4


@dataclass
class Gallery:
    panels: list[tuple[str, Markup]] = field(default_factory=list)
    """Each plot's title and SVG."""
    notes: list[str] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)

    def note_the_rest(self, total: int, hint: str = "`--metric` chooses others") -> None:
        if total > MOST_PANELS:
            self.notes.append(f"{MOST_PANELS} of {total} plots are shown; {hint}.")


def forests(scores: Scores, rows: Sequence[Row]) -> Gallery:
    """A plot for each metric, those with a significant row first."""
    by_metric = defaultdict(list)
    for row in rows:
        if row["delta"] is not None:
            by_metric[row["metric"]].append(row)
    gallery = Gallery()
    gallery.note_the_rest(len(by_metric))
    ranked = sorted(by_metric.items(), key=lambda item: not any(row["significant"] for row in item[1]))
    for metric, found in ranked[:MOST_PANELS]:
        title = _title(scores, metric)
        if len(found) > MOST_ROWS:
            title += f", the {MOST_ROWS} largest of {len(found):,}"
            found = sorted(found, key=lambda row: -abs(row["delta"]))[:MOST_ROWS]
        gallery.panels.append((title, plots.forest(found)))
    return gallery


def learning_curves(db: DuckDBPyConnection, scores: Scores, metrics: Sequence[str]) -> Gallery:
    arms = _arms_to_draw(scores, metrics)
    colours = dict(zip(arms, COLOURS, strict=False))
    failed = {key for (key,) in db.execute("SELECT run_id FROM runs WHERE status = 'failed'").fetchall()}
    bands: dict[tuple[str, str], dict[str, curves.Band]] = defaultdict(dict)
    for seeds in curves.read(db, scores.manifest.name, colours):
        sound = [curve for curve in seeds if curve.run_id not in failed]
        if sound and np.isfinite((band := curves.band(sound)).mean).any():
            bands[sound[0].stage, sound[0].metric][colours[sound[0].arm]] = band
    gallery = Gallery(legend=colours)
    if len(arms) > len(colours):
        rest = f"the best on {metrics[0]}" if metrics else "the first others"
        gallery.notes.append(f"Of {len(arms):,} arms, these are the baseline and {rest}.")
    ranked = _rank_curves(bands, metrics)
    gallery.note_the_rest(len(ranked), "`ablata board` has them all")
    staged = len({stage for stage, _ in bands}) > 1
    for stage, metric in ranked[:MOST_PANELS]:
        title = f"{stage}: {metric.removeprefix(f'{stage}/')}" if staged else metric
        gallery.panels.append((title, plots.learning_curves(bands[stage, metric])))
    return gallery


def _rank_curves(
    bands: dict[tuple[str, str], dict[str, curves.Band]], metrics: Sequence[str]
) -> list[tuple[str, str]]:
    """Stages take turns, the longest first. A curve that a stage logs under two names counts once.

    In a stage, the metrics under test come first, then the overall ones, which have the shortest names.
    """
    tested = metrics[: MOST_PANELS // 2]
    stages: dict[str, dict[bytes, tuple[str, str]]] = defaultdict(dict)
    steps: dict[str, int] = defaultdict(int)
    for stage, metric in sorted(bands, key=lambda key: (key[1] not in tested, key[1].count("/"), key)):
        arms = bands[stage, metric].values()
        stages[stage].setdefault(b"".join(band.mean.tobytes() for band in arms), (stage, metric))
        steps[stage] = max(steps[stage], *(band.steps[-1] for band in arms))
    turns = zip_longest(*(stages[stage].values() for stage in sorted(stages, key=lambda name: -steps[name])))
    return list(filter(None, chain.from_iterable(turns)))


def _arms_to_draw(scores: Scores, metrics: Sequence[str]) -> list[str]:
    arms = [arm.name for arm in scores.arms(Selection())]
    if len(arms) > len(COLOURS) and metrics:
        means = scores.means(metrics[0]) * (-1 if scores.direction(metrics[0]) == "max" else 1)
        arms.sort(key=lambda arm: np.nan_to_num(means[scores.place[arm]], nan=np.inf))
    return sorted(arms, key=lambda arm: arm != scores.manifest.baseline)


def heat_maps(scores: Scores, metrics: Sequence[str]) -> Gallery:
    factors = designs.factors(scores.manifest)
    places = {at: designs.place(arm) for at, arm in enumerate(scores.manifest.arms) if arm.role == "arm"}
    wanted = list(product(metrics, combinations(factors, 2)))
    gallery = Gallery()
    gallery.note_the_rest(len(wanted))
    for metric, (down, across) in wanted[:MOST_PANELS]:
        means, cells = scores.means(metric), defaultdict(list)
        for at, place in places.items():
            cells[place[down], place[across]].append(means[at])
        # A cell that lacks an arm stays blank: the mean of the rest couldn't be set beside its neighbours'.
        grid = np.array([[np.mean(cells[a, b] or np.nan) for b in factors[across]] for a in factors[down]])
        if np.isfinite(grid).any():
            pair = {key: factors[key] for key in (down, across)}
            svg = plots.heat_map(grid, pair, seed_noise(scores, metric) or 0, scores.direction(metric))
            gallery.panels.append((_title(scores, metric), svg))
    return gallery


def search_plots(search: SearchSummary) -> Gallery:
    return Gallery(list(islice(_search_plots(search), MOST_PANELS)) if search.trials else [])


def _search_plots(search: SearchSummary) -> Iterator[tuple[str, Markup]]:
    for first, second in combinations(range(len(search.objectives)), 2):
        yield "Trials, with the Pareto front in blue", plots.pareto_front(search, first, second)
    for index, name in enumerate(search.objectives):
        yield "Trials in order, and the best so far", plots.history(search, index)
        if search.importances[name]:
            yield f"What mattered to {name}", plots.importances(search.importances[name])
    for key in list(next(iter(search.importances.values())))[:SETTINGS_PLOTTED]:
        yield f"Trials by {key}", plots.setting(search, key)


def _title(scores: Scores, metric: str) -> str:
    direction = scores.direction(metric)
    return f"{metric} ({wording.BETTER[direction]} is better)" if direction else metric

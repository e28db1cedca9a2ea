"""Which plots a study gets. The report, the Study tab and `plot` all choose from these."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain, combinations, product, zip_longest

import numpy as np
from duckdb import DuckDBPyConnection

from studies.analysis import curves, designs, summary, wording
from studies.analysis.answer import Row
from studies.analysis.effects import seed_noise
from studies.analysis.labels import brief, format_of
from studies.analysis.scores import Scores, Selection
from studies.report import plots
from studies.report.canvas import COLOURS, Panel
from studies.report.plots import Metric, Series
from studies.spec.keys import flattened
from studies.store.manifest import Arm

MOST_PANELS = 12
MOST_ROWS = 30

Bands = dict[str, curves.Band]
"""By arm."""


def _metric(scores: Scores, name: str) -> Metric:
    return Metric(name, scores.direction(name), format_of(scores.manifest, name))


def _title(scores: Scores, metric: str) -> str:
    direction = scores.direction(metric)
    return f"{metric} ({wording.BETTER[direction]} is better)" if direction else metric


def short_names(scores: Scores, names: Sequence[str]) -> dict[str, str]:
    """A name with a label keeps its whole form, by which the label is found."""
    return brief(names) if not scores.manifest.labels else dict(zip(names, names, strict=True))


def forests(scores: Scores, rows: Sequence[Row]) -> list[Panel]:
    """For each metric; and under `across`, over all problems first and then for each."""
    groups = defaultdict(list)
    for row in rows:
        if row["delta"] is not None:
            groups[row["metric"], row["across"]].append(row)
    panels = []
    for metric, problem in sorted(groups, key=lambda key: key[1] is not None):
        found, note = groups[metric, problem], ""
        if len(found) > MOST_ROWS:
            note = f"The {MOST_ROWS} largest of {len(found):,} differences."
            found = sorted(found, key=lambda row: -abs(row["delta"]))[:MOST_ROWS]
        names = short_names(scores, [found[0]["baseline"], *(row["arm"] for row in found)])
        named = {names[row["arm"]] + _losses(row): row for row in found}
        draw = partial(
            plots.forest,
            rows=named,
            metric=_metric(scores, metric),
            baseline=names[found[0]["baseline"]],
            margin=scores.margin(metric),
        )
        panels.append(Panel(_title(scores, metric), draw, note, problem or ""))
    return panels


def _losses(row: Row) -> str:
    return f" ({lost} failed)" if (lost := row["failed"] + row["diverged"]) else ""


def learning_curves(
    db: DuckDBPyConnection, scores: Scores, selection: Selection, first: Sequence[str]
) -> list[Panel]:
    """Those of the metrics in `first` lead. Failed runs are left out, and counted in the legend."""
    across, every = scores.manifest.across, _arms_to_draw(scores, selection, first)
    styles = {
        name: at
        for at, name in enumerate(list(dict.fromkeys(a.within(across) for a in every))[: len(COLOURS)])
    }
    arms = {arm.name: arm for arm in every if arm.within(across) in styles}
    short = short_names(scores, list(styles))
    failed = {key for (key,) in db.execute("SELECT run_id FROM runs WHERE status = 'failed'").fetchall()}
    bands: dict[tuple[str, str], Bands] = defaultdict(dict)
    for seeds in curves.read(db, scores.manifest.name, arms):
        sound = [curve for curve in seeds if curve.run_id not in failed]
        if sound and np.isfinite((band := curves.band(sound)).mean).any():
            bands[sound[0].stage, sound[0].metric][sound[0].arm] = band
    is_staged = len({stage for stage, _ in bands}) > 1
    panels = []
    for (stage, metric), problem in product(
        rank_curves(bands, first), dict.fromkeys(a.problem(across) for a in every)
    ):
        series = []
        for arm in (
            arm
            for arm in arms.values()
            if arm.problem(across) == problem and arm.name in bands[stage, metric]
        ):
            lost = scores.failed[scores.place[arm.name]].sum()
            name = short[arm.within(across)] + f" ({lost} failed)" * bool(lost)
            series.append(Series(name, styles[arm.within(across)], bands[stage, metric][arm.name]))
        notes = [f"{len(styles)} of the arms: the baseline and the best."] * (len(arms) < len(every))
        if any(np.ptp(one.band.n) for one in series):
            notes.append("Seeds end at different steps. Past each stroke, the mean is of those that went on.")
        if series:
            draw = partial(plots.learning_curves, series=series, metric=_metric(scores, metric))
            part = ", ".join(filter(None, [stage * is_staged, problem]))
            panels.append(Panel(metric, draw, " ".join(notes), part))
    return panels


def rank_curves(bands: dict[tuple[str, str], Bands], metrics: Sequence[str]) -> list[tuple[str, str]]:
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


def _arms_to_draw(scores: Scores, selection: Selection, metrics: Sequence[str]) -> list[Arm]:
    arms = scores.arms(selection)
    if selection.arms:
        return arms
    if len(arms) > len(COLOURS) and metrics and metrics[0] in scores.metrics:
        means = scores.means(metrics[0]) * (-1 if scores.direction(metrics[0]) == "max" else 1)
        arms = sorted(arms, key=lambda arm: np.nan_to_num(means[scores.place[arm.name]], nan=np.inf))
    return sorted(arms, key=lambda arm: arm.name != scores.manifest.baseline)


def numeric_settings(arms: Sequence[Arm], fewest: int = 2) -> list[str]:
    """Those that take several numbers, the one with the most first."""
    levels = defaultdict(set)
    for arm in arms:
        for key, value in flattened(arm.settings).items():
            if type(value) in (int, float):
                levels[key].add(value)
    return sorted((key for key in levels if len(levels[key]) >= fewest), key=lambda key: -len(levels[key]))


def sensitivities(scores: Scores, selection: Selection, settings: Sequence[str]) -> list[Panel]:
    """For each metric and setting, a line through the arms that differ in nothing else."""
    across, arms = scores.manifest.across, scores.arms(selection)
    rows = {(row["arm"], row["across"], row["metric"]): row for row in summary.rows(scores, selection)}
    panels = []
    for metric, key in product(selection.metrics, settings):
        lines: dict[str, dict[float, Row]] = defaultdict(dict)
        names: dict[str, str] = {}
        for arm in arms:
            rest = flattened(arm.settings)
            row = rows.get((arm.within(across), arm.problem(across), metric))
            if type(value := rest.pop(key, None)) in (int, float) and row and row["n"]:
                lines[line := repr(sorted(rest.items()))].setdefault(value, row)
                names.setdefault(line, arm.within(key) if key in arm.grid else arm.name)
        drawn = [line for line in lines if len(lines[line]) > 1]
        short = short_names(scores, [names[line] for line in drawn])
        series = [
            _line(short[names[line]] if len(drawn) > 1 else "", at, lines[line])
            for at, line in enumerate(drawn[: len(COLOURS)])
        ]
        if series:
            note = f"The first {len(series)} of {len(drawn)} lines." * (len(drawn) > len(series))
            draw = partial(plots.sensitivity, series=series, metric=_metric(scores, metric), setting=key)
            panels.append(Panel(f"{metric} by {key}", draw, note))
    return panels


def _line(name: str, style: int, points: dict[float, Row]) -> Series:
    table = [(at, row["mean"], wording.margin_of(row), row["n"]) for at, row in sorted(points.items())]
    lost = {key: sum(row[key] for row in points.values()) for key in ("failed", "diverged")}
    return Series((name + _losses(lost)).strip(), style, curves.Band(*np.array(table, float).T))


def heat_maps(scores: Scores, metrics: Sequence[str], keys: Sequence[str] = ()) -> list[Panel]:
    """For each metric and each two factors of the grid, or of `keys`."""
    factors, grid = designs.factors(scores.manifest), scores.manifest.grid
    places = {at: designs.place(arm) for at, arm in enumerate(scores.manifest.arms) if arm.role == "arm"}
    panels = []
    for metric, (down, across) in product(metrics[:MOST_PANELS], combinations(keys or factors, 2)):
        means, cells = scores.means(metric), defaultdict(list)
        for at, place in places.items():
            cells[place[down], place[across]].append(np.nan if scores.failed[at].any() else means[at])
        # A cell that lacks an arm stays blank: the mean of the rest couldn't be set beside its neighbours'.
        values = np.array([[np.mean(cells[a, b] or np.nan) for b in factors[across]] for a in factors[down]])
        if np.isfinite(values).any():
            pair = {key: grid.get(key, factors[key]) for key in (down, across)}
            noise = seed_noise(scores, metric) or 0
            draw = partial(
                plots.heat_map, means=values, factors=pair, noise=noise, metric=_metric(scores, metric)
            )
            note = "A cell is blank where a run failed or has no result." * bool(np.isnan(values).any())
            panels.append(Panel(_title(scores, metric), draw, note))
    return panels

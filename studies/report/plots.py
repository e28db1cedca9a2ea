"""The plots of arms: differences, curves, a metric against a setting, and a grid."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import NullLocator

from core.workload import Direction
from studies.analysis import numerals, wording
from studies.analysis.answer import Row
from studies.analysis.curves import Band
from studies.report.canvas import (
    BLUE,
    CHARACTER,
    FONT_SIZE,
    GREY,
    INK,
    RED,
    Canvas,
    fit_scale,
    line_style,
    short_number,
)

VERDICTS = {
    "better": (BLUE, "o"),
    "worse": (RED, "s"),
    "higher": (INK, "o"),
    "lower": (INK, "s"),
    "equivalent": (INK, "D"),
    "exact": (INK, "X"),
}
MOST_POINTS = 300
LINE = 1.35 * FONT_SIZE / 72
"""Inches from one line of text to the next."""


class Metric(NamedTuple):
    name: str
    direction: Direction | None = None
    pattern: str | None = None

    @property
    def heading(self) -> str:
        return wording.with_arrow(self.name, self.direction)


class Series(NamedTuple):
    name: str
    """For the legend; empty for none."""
    style: int
    band: Band


def name_rows(canvas: Canvas, names: Sequence[str]) -> float:
    """Gives the height that they need."""
    axes, texts = canvas.axes, [canvas.text(name, 0.42) for name in names]
    axes.set_yticks(range(len(names)), texts)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return 0.55 + len(names) * (0.05 + LINE * (1 + any("\n" in text for text in texts)))


def forest(
    canvas: Canvas, rows: Mapping[str, Row], metric: Metric, baseline: str, margin: float | None
) -> float:
    """Each difference with its interval, by the name of its row. One with a verdict is filled."""
    axes = canvas.axes
    axes.axvline(0, color=GREY, linewidth=0.8)
    if margin:
        axes.axvspan(-margin, margin, color=GREY, alpha=0.15, linewidth=0)
    for verdict in dict.fromkeys(row["verdict"] for row in rows.values()):
        colour, marker = VERDICTS.get(verdict, (GREY, "o"))
        own = {height: row for height, row in enumerate(rows.values()) if row["verdict"] == verdict}
        ends = np.array([[row["ci_low"], row["ci_high"]] for row in own.values()], float)
        axes.hlines(list(own), *ends.T, color=colour, linewidth=1.4)
        look: dict[str, Any] = {
            "color": colour,
            "markerfacecolor": colour if verdict in VERDICTS else "white",
            "markersize": 4.5,
        }
        axes.plot([row["delta"] for row in own.values()], list(own), marker, gid=verdict, **look)
    fit_scale(axes.xaxis, 0, 0, metric.pattern)
    axes.locator_params(axis="x", nbins=4)
    axes.set_xlabel(canvas.text(f"{metric.heading} minus {baseline}", 0.55))
    return name_rows(canvas, list(rows)) + LINE * ("\n" in axes.get_xlabel())


def learning_curves(canvas: Canvas, series: Sequence[Series], metric: Metric) -> None:
    """A cross stroke marks where a seed ends before the others."""
    axes = canvas.axes
    for at, (name, style, band) in enumerate(series):
        shown = np.unique(np.linspace(0, len(band.steps) - 1, MOST_POINTS).astype(int))
        every = len(shown) // 5 + 1
        marked = slice(at * every // len(series), None, every)
        look: dict[str, Any] = line_style(style) | {"markevery": marked, "gid": canvas.text(name, 0.8)}
        axes.plot(band.steps[shown], band.mean[shown], **look)
        if (ends := np.flatnonzero(np.diff(band.n) < 0)).size:
            axes.plot(band.steps[ends], band.mean[ends], "|", color=look["color"], markersize=9)
    _shade(canvas, series, metric)
    fit_scale(axes.xaxis, 0, 0, whole=True)
    axes.set_xlabel("step")


def _shade(canvas: Canvas, series: Sequence[Series], metric: Metric) -> None:
    axes, means = canvas.axes, np.concatenate([one.band.mean for one in series])
    fit_scale(axes.yaxis, np.nanmin(means), np.nanmax(means), metric.pattern)
    axes.set_ylabel(canvas.text(metric.heading, 0.55))
    # The means set the range: with few seeds, one wide interval would flatten them all.
    axes.margins(y=0.15)
    axes.set_ylim(axes.get_ylim())
    opacity = min(0.18, 0.45 / len(series))  # Bands overlap, and their sum must not hide the lines.
    for _, style, band in series:
        steps, mean, margin, _ = (part[:: len(band.steps) // MOST_POINTS + 1] for part in band)
        colour = line_style(style)["color"]
        axes.fill_between(steps, mean - margin, mean + margin, color=colour, alpha=opacity, linewidth=0)


def sensitivity(canvas: Canvas, series: Sequence[Series], metric: Metric, setting: str) -> None:
    """The bands' steps are the setting's values."""
    axes = canvas.axes
    for name, style, band in series:
        look = line_style(style)
        axes.plot(band.steps, band.mean, gid=canvas.text(name, 0.8), **look)
        axes.vlines(
            band.steps, band.mean - band.margin, band.mean + band.margin, look["color"], linewidth=0.8
        )
    means = np.concatenate([one.band.mean for one in series])
    fit_scale(axes.yaxis, np.nanmin(means), np.nanmax(means), metric.pattern)
    _setting_axis(axes.xaxis, np.unique(np.concatenate([one.band.steps for one in series])), canvas.width)
    axes.set(xlabel=canvas.text(setting), ylabel=canvas.text(metric.heading, 0.55))


def _setting_axis(axis: Axis, values: np.ndarray, width: float) -> None:
    """On a log scale if that spaces them more evenly. A zero among them gets a place beside the least."""
    positive, axes = values[values > 0], axis.axes
    assert axes is not None
    places = values
    is_wide = len(positive) > 2 and (values[0] > 0 or (values[0] == 0 and positive[-1] > 20 * positive[0]))
    if is_wide and _unevenness(np.log(positive)) < _unevenness(positive) / 1.5:
        places = np.log10(np.maximum(values, positive[0] / 10))
        if len(positive) < len(values):
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.9)
        else:
            axes.set_xscale("log")
    texts = [short_number(value) for value in values.tolist()]
    inches = (places - places[0]) / (np.ptp(places) or 1) * (width - 0.85)
    kept = [0]
    for at in range(1, len(values)):
        if inches[at] - inches[kept[-1]] > CHARACTER * (len(texts[at]) + len(texts[kept[-1]]) + 2) / 2:
            kept.append(at)
    axis.set_ticks(values, [text if at in kept else "" for at, text in enumerate(texts)])
    axis.set_minor_locator(NullLocator())


def _unevenness(places: np.ndarray) -> float:
    return float(np.diff(places).max() / np.diff(places).min())


def heat_map(
    canvas: Canvas, means: np.ndarray, factors: Mapping[str, Sequence[Any]], noise: float, metric: Metric
) -> float:
    """`means` has a row for each level of the first factor. Darker is better."""
    axes, pair = canvas.axes, list(factors.items())
    # Lines of text stack more tightly than they stand side by side.
    if len(pair[1][1]) > len(pair[0][1]):
        pair, means = pair[::-1], means.T
    low, high = np.nanmin(means), np.nanmax(means)
    middle, reach = (low + high) / 2, max((high - low) / 2, 3 * noise) or 1
    colours = "Blues_r" if metric.direction == "min" else "Blues"
    mesh = axes.pcolormesh(means, cmap=colours, vmin=middle - reach, vmax=middle + reach, edgecolor="white")
    downs, acrosses = ([canvas.text(_level(value), 0.28) for value in levels] for _, levels in pair)
    room = (canvas.width - 0.45 - CHARACTER * _longest(downs)) / len(acrosses)

    numeral = numerals.for_column(means[np.isfinite(means)].tolist(), [noise or reach / 5], metric.pattern)
    unit = f", in units of 1e{numeral.exponent}" if numeral.exponent else ""
    texts = {
        at: numeral(mean).removesuffix(f"e{numeral.exponent}")
        for at, mean in np.ndenumerate(means)
        if mean == mean
    }
    size = min(FONT_SIZE, FONT_SIZE * room / (CHARACTER * (1.1 * _longest(list(texts.values())) + 0.5)))
    if size >= 5.5 and len(downs) <= 30:
        for row, column in np.ndindex(means.shape):
            is_dark = (row, column) in texts and sum(mesh.to_rgba(means[row, column])[:3]) < 1.7
            look: dict[str, Any] = {
                "ha": "center",
                "va": "center",
                "size": size,
                "color": "white" if is_dark else INK,
            }
            axes.text(column + 0.5, row + 0.5, texts.get((row, column), wording.BLANK), **look)
    else:
        axes.figure.colorbar(mesh, format=lambda value, _: numeral(value)).outline.set_visible(False)
        room, unit = room * 0.75, ""

    is_tight = CHARACTER * (_longest(acrosses) + 1) > room
    for axis, (key, _), names, most in (
        (axes.yaxis, pair[0], downs, 30),
        (axes.xaxis, pair[1], acrosses, 12),
    ):
        every = (len(names) - 1) // most + 1
        names = [name.replace("\n", "") if is_tight and axis is axes.xaxis else name for name in names]
        axis.set_ticks(np.arange(len(names))[::every] + 0.5, names[::every])
        axis.set_label_text(canvas.text(key, 0.5))
    axes.set_title(canvas.text(metric.heading + unit, 0.7))
    axes.tick_params(length=0)
    axes.tick_params(axis="x", labelrotation=90 * is_tight)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    below = CHARACTER * max(map(len, acrosses)) if is_tight else 0
    return (
        0.8 + below + max(min(len(downs), 30) * (0.1 + LINE * (1 + any("\n" in name for name in downs))), 0.8)
    )


def _level(value: Any) -> str:
    return short_number(value) if isinstance(value, float) else wording.level(value)


def _longest(texts: Sequence[str]) -> int:
    return max(len(line) for text in texts for line in text.split("\n"))

"""The report's plots. Each is one panel; its title and legend are in the page."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from studies.analysis import wording
from studies.analysis.answer import Row
from studies.analysis.curves import Band
from studies.analysis.searches import SearchSummary
from studies.report.canvas import BLUE, GREY, INK, RED, fit_scale, label, plot

VERDICTS = {"better": BLUE, "worse": RED, "higher": INK, "lower": INK}
MOST_POINTS = 300


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    width = 4.6 if max(map(len, names)) <= 30 else 7.5
    axes.figure.set_size_inches(width, 0.65 + 0.22 * len(names))  # type: ignore[union-attr]


@plot
def forest(axes: Axes, rows: Sequence[Row]) -> None:
    """Each difference with its interval. A significant one is filled."""
    axes.axvline(0, color=GREY, linewidth=0.8)
    for height, row in enumerate(rows):
        colour = VERDICTS.get(row["verdict"], GREY)
        if row["ci_low"] is not None:
            axes.plot([row["ci_low"], row["ci_high"]], [height, height], color=colour, linewidth=1.6)
        fill = colour if row["significant"] else "white"
        axes.plot(row["delta"], height, "o", color=colour, markerfacecolor=fill, markersize=5)
    _name_rows(axes, [row["arm"] for row in rows])
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.set_xlabel("arm minus baseline")


@plot
def learning_curves(axes: Axes, bands: Mapping[str, Band]) -> None:
    """`bands` goes by colour."""
    means = np.concatenate([band.mean for band in bands.values()])
    for colour, band in bands.items():
        shown = np.unique(np.linspace(0, len(band.steps) - 1, MOST_POINTS).astype(int))
        marker = "o" if len(shown) == 1 else ""
        axes.plot(band.steps[shown], band.mean[shown], color=colour, linewidth=1.2, marker=marker)
    fit_scale(axes.yaxis, np.nanmin(means), np.nanmax(means))
    # The means set the range: with few seeds, one wide interval would flatten them all.
    axes.margins(y=0.15)
    axes.set_ylim(axes.get_ylim())
    opacity = min(0.15, 0.4 / len(bands))  # Bands overlap, and their sum must not hide the lines.
    for colour, band in bands.items():
        steps, mean, margin = (part[:: len(band.steps) // MOST_POINTS + 1] for part in band)
        axes.fill_between(steps, mean - margin, mean + margin, color=colour, alpha=opacity, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.set_xlabel("step")


@plot
def heat_map(
    axes: Axes, means: np.ndarray, factors: Mapping[str, list[str]], noise: float, direction: str | None
) -> None:
    """`means` has a row for each level of the first factor. Darker is better."""
    (down, rows), (across, columns) = factors.items()
    low, high = np.nanmin(means), np.nanmax(means)
    middle, reach = (low + high) / 2, max((high - low) / 2, 3 * noise) or 1
    colours = "Blues_r" if direction == "min" else "Blues"
    mesh = axes.pcolormesh(means, cmap=colours, vmin=middle - reach, vmax=middle + reach, edgecolor="white")
    digits = int(np.clip(1 - np.floor(np.log10(noise or reach / 5)), 0, 6))
    for (row, column), mean in np.ndenumerate(means if means.size <= 100 else []):
        dark = np.isfinite(mean) and sum(mesh.to_rgba(mean)[:3]) < 1.7
        text = wording.BLANK if np.isnan(mean) else f"{mean:.{digits}f}" if abs(mean) < 1e6 else f"{mean:.2g}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color="white" if dark else INK)
    for axis, key, levels in ((axes.yaxis, down, rows), (axes.xaxis, across, columns)):
        every = len(levels) // 11 + 1
        axis.set_ticks(np.arange(len(levels))[::every] + 0.5, [label(name, 16) for name in levels[::every]])
        axis.set_label_text(label(key))
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _objective(axes: Axes, search: SearchSummary, index: int, side: str = "y") -> list[float]:
    values = [trial.values[index] for trial in search.trials]
    axis = axes.yaxis if side == "y" else axes.xaxis
    axis.set_label_text(label(wording.with_arrow(*list(search.objectives.items())[index])))
    fit_scale(axis, min(values), max(values))
    return values


@plot
def history(axes: Axes, search: SearchSummary, index: int) -> None:
    numbers = [trial.number for trial in search.trials]
    axes.plot(numbers, _objective(axes, search, index), "o", color=GREY, markersize=3.5)
    records = search.improvements(index)
    best = [trial.values[index] for trial in records]
    axes.step([*(t.number for t in records), numbers[-1]], [*best, best[-1]], where="post", color=BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("trial")


@plot
def pareto_front(axes: Axes, search: SearchSummary, first: int, second: int) -> None:
    across, up = _objective(axes, search, first, "x"), _objective(axes, search, second)
    axes.plot(across, up, "o", color=GREY, markersize=3.5)
    axes.plot(*([trial.values[at] for trial in search.front] for at in (first, second)), "o", color=BLUE)


@plot
def importances(axes: Axes, shares: Mapping[str, float]) -> None:
    bars = axes.barh(range(len(shares)), list(shares.values()), height=0.6, color=BLUE)
    axes.bar_label(bars, [f"{share:.0%}" for share in shares.values()], padding=3)
    _name_rows(axes, list(shares))
    axes.set_xlim(0, 1.1)
    axes.set_xlabel("share of the importance")


@plot
def setting(axes: Axes, search: SearchSummary, key: str) -> None:
    """The first objective against one setting."""
    values = _objective(axes, search, 0)
    tried = [
        (t.params[key], value) for t, value in zip(search.trials, values, strict=True) if key in t.params
    ]
    settings, values = (list(part) for part in zip(*tried, strict=True))
    if all(type(value) in (int, float) for value in settings):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=all(type(value) is int for value in settings)))
        fit_scale(axes.xaxis, min(settings), max(settings))
    else:
        settings = [label(wording.level(value), 16) for value in settings]
    axes.plot(settings, values, "o", color=BLUE, markersize=3.5)
    axes.set_xlabel(label(key))

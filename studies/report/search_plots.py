"""The plots of a search. Every trial is in them: a pruned one at its last value, a failed one on the edge."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import Any

from studies.analysis import wording
from studies.analysis.searches import SearchSummary
from studies.report.canvas import BLUE, GREY, INK, RED, Canvas, Panel, fit_scale
from studies.report.plots import name_rows

SETTINGS_PLOTTED = 4
LOOKS: dict[str, dict[str, Any]] = {
    "done": {"marker": "o", "color": INK},
    "pruned": {"marker": "v", "color": GREY, "markerfacecolor": "white"},
    "running": {"marker": "D", "color": BLUE, "markerfacecolor": "white"},
}


def panels(search: SearchSummary) -> Iterator[Panel]:
    if not search.trials:
        return
    for first, second in combinations(range(len(search.objectives)), 2):
        yield Panel("Trials, with the Pareto front in blue", partial(_front, search, first, second))
    for index, name in enumerate(search.objectives):
        yield Panel("Trials in order, and the best so far", partial(_history, search, index))
        if search.importances[name]:
            yield Panel(f"What mattered to {name}", partial(_importances, search.importances[name]))
    for key in search.settings[:SETTINGS_PLOTTED]:
        yield by_setting(search, key)


def by_setting(search: SearchSummary, key: str, index: int = 0) -> Panel:
    return Panel(f"Trials by {key}", partial(_setting, search, key, index))


def _scatter(canvas: Canvas, search: SearchSummary, index: int, places: Mapping[int, Any]) -> None:
    """`places` has each trial's place on the horizontal axis, by its number."""
    axes, trials = canvas.axes, [trial for trial in search.trials if trial.number in places]
    scored = [trial for trial in trials if trial.values[index] is not None]
    for state, look in LOOKS.items():
        if own := [trial for trial in scored if trial.state == state]:
            points = [places[trial.number] for trial in own], [trial.values[index] for trial in own]
            axes.plot(*points, linestyle="", gid=state, **look)
    for state in ("failed", "pruned"):
        if own := [trial for trial in trials if trial.state == state and trial.values[index] is None]:
            is_min = list(search.objectives.values())[index] == "min"
            look = {"marker": "x", "color": RED} if state == "failed" else LOOKS[state]
            edge: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "clip_on": False,
                "linestyle": "",
                "gid": state,
            }
            axes.plot([places[trial.number] for trial in own], [int(is_min)] * len(own), **edge, **look)
    _objective(canvas, search, index, "y")


def _objective(canvas: Canvas, search: SearchSummary, index: int, side: str) -> None:
    values = [value for trial in search.trials if (value := trial.values[index]) is not None] or [0]
    axis = canvas.axes.yaxis if side == "y" else canvas.axes.xaxis
    axis.set_label_text(canvas.text(wording.with_arrow(*list(search.objectives.items())[index]), 0.55))
    fit_scale(axis, min(values), max(values))


def _history(search: SearchSummary, index: int, canvas: Canvas) -> None:
    _scatter(canvas, search, index, {trial.number: trial.number for trial in search.trials})
    if records := search.improvements(index):
        numbers = [*(trial.number for trial in records), search.trials[-1].number]
        best: list[Any] = [trial.values[index] for trial in [*records, records[-1]]]
        canvas.axes.step(numbers, best, where="post", color=BLUE, zorder=1, gid="best so far")
    fit_scale(canvas.axes.xaxis, 0, 0, whole=True)
    canvas.axes.set_xlabel("trial")


def _front(search: SearchSummary, first: int, second: int, canvas: Canvas) -> None:
    places = {trial.number: trial.values[first] for trial in search.trials if trial.state == "done"}
    _scatter(canvas, search, second, places)
    front: list[Any] = [[trial.values[at] for trial in search.front] for at in (first, second)]
    canvas.axes.plot(*front, "s", color=BLUE, markersize=5.5, gid="Pareto front")
    _objective(canvas, search, first, "x")


def _importances(shares: Mapping[str, float], canvas: Canvas) -> float:
    axes = canvas.axes
    bars = axes.barh(range(len(shares)), list(shares.values()), height=0.6, color=BLUE)
    axes.bar_label(bars, [f"{share:.0%}" for share in shares.values()], padding=3)
    axes.set(xlim=(0, 1.15), xlabel="share of the importance")
    return name_rows(canvas, list(shares))


def _setting(search: SearchSummary, key: str, index: int, canvas: Canvas) -> None:
    places = {trial.number: trial.params[key] for trial in search.trials if key in trial.params}
    axes, values = canvas.axes, list(places.values())
    if all(type(value) in (int, float) for value in values):
        fit_scale(axes.xaxis, min(values), max(values), whole=all(type(value) is int for value in values))
    else:
        levels = list(dict.fromkeys(map(wording.level, values)))
        places = {number: levels.index(wording.level(value)) for number, value in places.items()}
        axes.set_xticks(range(len(levels)), [canvas.text(name, 0.7 / min(len(levels), 3)) for name in levels])
        axes.tick_params(axis="x", labelrotation=90 * (len(levels) > 3))
        axes.set_xlim(-0.5, len(levels) - 0.5)
    _scatter(canvas, search, index, places)
    axes.set_xlabel(canvas.text(key))

"""`plot`: one figure for a paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection
from matplotlib.figure import Figure

from core.errors import InputError
from core.files import replacing
from studies.analysis import comparison, designs, scores, searches
from studies.analysis.labels import Labels
from studies.analysis.scores import Scores, Selection, choose
from studies.report import canvas, panels, search_plots
from studies.report.canvas import Panel
from studies.store.store import Store
from studies.store.views import connect

WIDTHS = {"column": 3.15, "page": 6.5}
"""Inches. The usual two-column styles have 3.15 to 3.5."""
UNDATED = {
    ".pdf": {"CreationDate": None},
    ".svg": {"Date": None},
    ".png": {},
}
"""By suffix: what keeps a figure's file the same while its results are."""


class Plotted(NamedTuple):
    figure: Figure
    notes: list[str]
    """For the caption."""


@dataclass(frozen=True)
class FigureRequest:
    db: DuckDBPyConnection
    scores: Scores
    selection: Selection
    settings: Sequence[str]

    @property
    def metrics(self) -> list[str]:
        """The chosen ones, or else the first."""
        return self.scores.tested_metrics(self.selection)[: None if self.selection.metrics else 1]


def plot(
    store: Store,
    study: str,
    kind: str,
    selection: Selection,
    settings: Sequence[str] = (),
    width: str | float = "column",
) -> Plotted:
    if kind not in KINDS:
        raise InputError(f"there is no plot {kind!r}; choose from {', '.join(KINDS)}")
    inches, (choose_panels, shows, needs) = _inches(width), KINDS[kind]
    with connect(store, [study], curves=kind == "curves", sql="") as db:
        found = scores.load(db, store.manifest(study))
        chosen = choose_panels(FigureRequest(db, found, selection, settings))
    if not chosen:
        raise InputError(f"`{kind}` needs {needs}, which {study!r} doesn't have")
    if len(chosen) > panels.MOST_PANELS:
        raise InputError(
            f"that makes {len(chosen)} plots, and a figure takes {panels.MOST_PANELS}; choose fewer"
        )
    notes = [shows, *dict.fromkeys(panel.note for panel in chosen if panel.note), *found.cautions]
    return Plotted(canvas.figure(chosen, Labels(found.manifest.labels), inches), notes)


def check_suffix(output: Path) -> None:
    if output.suffix.lower() not in UNDATED:
        raise InputError(f"a figure can't be written as {output.name}; end the name in .pdf, .svg or .png")


def save(figure: Figure, output: Path) -> None:
    with replacing(output) as path:
        figure.savefig(path, metadata=UNDATED[output.suffix.lower()])


def _inches(width: str | float) -> float:
    try:
        inches = WIDTHS.get(str(width)) or float(width)
    except ValueError:
        inches = 0
    if not 1.5 <= inches <= 30:
        raise InputError(f"the width is `column`, `page`, or from 1.5 to 30 inches, not {width!r}")
    return inches


def _differences(request: FigureRequest) -> list[Panel]:
    """With the verdicts of `compare` under the same options."""
    rows = comparison.compare(request.scores, request.selection).rows
    shown = request.metrics
    return panels.forests(request.scores, [r for r in rows if r["metric"] in shown and r["across"] is None])


def _curves(request: FigureRequest) -> list[Panel]:
    found, selection = request.scores, request.selection
    logged = [
        name for (name,) in request.db.execute("SELECT DISTINCT metric FROM curves ORDER BY 1").fetchall()
    ]
    wanted = choose(selection.metrics, logged, "curve") if selection.metrics and logged else []
    every = panels.learning_curves(request.db, found, selection, wanted or found.tested_metrics(selection))
    wanted = wanted or [panel.title for panel in every[:1]]
    return [panel for metric in wanted for panel in every if panel.title == metric]


def _sensitivity(request: FigureRequest) -> list[Panel]:
    found = request.scores
    for search in searches.load(found.manifest)[:1]:
        keys = choose(request.settings, search.settings, "setting") or search.settings[:1]
        objectives = list(search.objectives)
        metrics = choose(request.selection.metrics, objectives, "objective") or objectives[:1]
        return [
            search_plots.by_setting(search, key, objectives.index(name)) for name in metrics for key in keys
        ]
    numeric = panels.numeric_settings(found.arms(request.selection))
    keys = choose(request.settings, numeric, "numeric setting") if numeric else []
    return panels.sensitivities(
        found, Selection(request.metrics, request.selection.arms), keys or numeric[:1]
    )


def _heatmap(request: FigureRequest) -> list[Panel]:
    factors = list(designs.factors(request.scores.manifest))
    keys = choose(request.settings, factors, "setting of the grid") if factors else []
    if len(keys) > 2:
        raise InputError("a heat map takes two settings")
    return panels.heat_maps(request.scores, request.metrics, list(dict.fromkeys([*keys, *factors]))[:2])


def _search(request: FigureRequest) -> list[Panel]:
    found = searches.load(request.scores.manifest)
    names = choose(request.selection.arms, [search.arm for search in found], "searched arm") if found else []
    return [
        panel._replace(part=search.arm if len(found) > 1 else "")
        for search in found
        if search.trials and (not names or search.arm in names)
        for panel in [next(search_plots.panels(search))]
    ]


KINDS = {
    "differences": (_differences, "Each arm minus the baseline, with its interval.", "two arms with results"),
    "curves": (_curves, "Means over seeds, in their 95% intervals.", "values that were logged by step"),
    "sensitivity": (
        _sensitivity,
        "Bars are 95% intervals over seeds.",
        "results at several values of a numeric setting",
    ),
    "heatmap": (_heatmap, "Means over seeds and any other settings.", "results on a grid of two settings"),
    "search": (_search, "A pruned trial stands at its last value.", "a search with trials"),
}
"""Each with how its panels are chosen, what they show, and what that takes."""

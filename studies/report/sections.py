"""A study's sections as HTML: the report has them all, and the Study tab those that change as it runs."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from studies.analysis import comparison, effects, layout, scores, searches, wording
from studies.analysis.answer import Answer
from studies.analysis.labels import Labels
from studies.analysis.scores import Selection
from studies.analysis.sheet import as_html, html_note
from studies.report import canvas, panels, record, search_plots
from studies.report.findings import findings
from studies.store.store import Store
from studies.store.views import connect

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("studies", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["sheet"] = lambda *arguments: Markup(as_html(*arguments))
TEMPLATES.filters["note"] = lambda text: Markup(html_note(text))


class Gallery(NamedTuple):
    panels: list[tuple[canvas.Panel, Markup]]
    notes: list[str]


def macro(name: str, *arguments: Any) -> Markup:
    return getattr(TEMPLATES.get_template("report/sections.html.jinja").module, name)(*arguments)


class Sections:
    """Of one snapshot. Each is computed only when it is asked for."""

    def __init__(self, store: Store, study: str, metrics: Sequence[str] = (), most_rows: int = 1000) -> None:
        self._most_rows = most_rows
        self._store, self._selection = store, Selection(metrics)
        self.manifest = store.manifest(study)
        self.db = connect(store, [study], curves=False, sql="runs")
        self.scores = scores.load(self.db, self.manifest)
        self._tested = self.scores.tested_metrics(self._selection)

    @cached_property
    def _compared(self) -> Answer:
        return comparison.compare(self.scores, self._selection)

    @cached_property
    def _effects(self) -> Answer:
        return effects.effects(self.scores, self._selection)

    @cached_property
    def _searched(self) -> list[searches.SearchSummary]:
        return searches.load(self.manifest)

    def _gallery(self, chosen: Iterable[canvas.Panel], hint: str = "`--metric` chooses others") -> Gallery:
        every, labels = list(chosen), Labels(self.manifest.labels)
        drawn = [(panel, canvas.svg(panel, labels)) for panel in islice(every, panels.MOST_PANELS)]
        cut = [f"{len(drawn)} of {len(every)} plots are shown; {hint}."] if len(every) > len(drawn) else []
        return Gallery(drawn, cut)

    def size(self) -> str:
        arms = self.scores.arms(Selection())
        seeds = wording.count(max((len(arm.seeds) for arm in arms), default=0), self.scores.unit)
        return f"{wording.count(len(arms), 'arm')}, {seeds}"

    def findings(self, is_provisional: bool = False) -> Markup:
        sentences = findings(self.scores, self._compared.rows, self._effects.rows, self._searched)
        return macro("findings", sentences, is_provisional)

    def results(self, is_provisional: bool = False) -> Markup:
        found, style = self.scores, layout.Style(transpose=None)
        main = layout.table(found, Selection(self._tested) if found.primary else self._selection, style)
        has_more = len(self._tested) < len(found.metrics) and not self._selection.metrics
        rest = layout.table(found, self._selection, style).sheets() if has_more else []
        return macro("results", main.sheets(), rest, is_provisional, self._most_rows)

    def differences(self, is_provisional: bool = False) -> Markup:
        if not self._compared.rows:
            return Markup()
        forests = self._gallery(panels.forests(self.scores, self._compared.rows))
        return macro("differences", forests, self._compared.sheets(), is_provisional, self._most_rows)

    def effects(self) -> Markup:
        return macro("effects", self._effects.sheets())

    def settings(self) -> Markup:
        found, selection = self.scores, Selection(self._tested[: panels.MOST_PANELS])
        keys = [] if self.manifest.searches else panels.numeric_settings(found.arms(selection), fewest=3)
        lines = panels.sensitivities(found, selection, keys) if keys else []
        return macro("settings", self._gallery(panels.heat_maps(found, self._tested)), self._gallery(lines))

    def curves(self) -> Markup:
        with connect(self._store, [self.manifest.name], sql="") as db:
            chosen = panels.learning_curves(db, self.scores, Selection(), self._tested)
        return macro("curves", self._gallery(chosen, "TensorBoard's Time Series has them all"))

    def searches(self) -> Markup:
        shown = [
            (search.arm, self._gallery(search_plots.panels(search)), searches.trial_sheet(search, every=True))
            for search in self._searched
        ]
        return macro("searches", shown)

    def failures(self) -> Markup:
        return macro("failures", record.failures(self.db))

"""A store's results, for Python."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from core.errors import InputError
from studies.analysis import comparison, effects, layout, query, scores, searches
from studies.analysis.answer import Answer
from studies.analysis.scores import Scores, Selection
from studies.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Names = str | Sequence[str]
"""One name or pattern, or several."""

_recent: deque[tuple[pa.Table, Answer]] = deque(maxlen=32)


class Results:
    """Each call reads the store afresh, and gives what the command of the same name does."""

    def __init__(self, store: Store | str | Path, study: str | None = None) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self.study = study

    def __repr__(self) -> str:
        return f"Results({self.store.uri!r}, study={self.study!r})"

    def _repr_html_(self) -> str:
        if self.study is None and len(names := self.studies()) != 1:
            return f"<p>Studies in {escape(self.store.uri)}: {escape(', '.join(names) or 'none')}</p>"
        found = self._scores(None)
        table = layout.table(found, Selection(found.primary), layout.Style(transpose=None))
        compared = comparison.compare(found, Selection())
        return table._repr_html_() + (compared._repr_html_() if compared.rows else "")

    def studies(self) -> list[str]:
        return self.store.studies()

    def sql(self, sql: str) -> pa.Table:
        return query.query(self.store, sql)

    def table(
        self, study: str | None = None, *, metrics: Names = (), arms: Names = (), trials: bool = False
    ) -> pa.Table:
        return _rows(self.formatted(study, metrics=metrics, arms=arms, trials=trials, transpose=None))

    def formatted(
        self,
        study: str | None = None,
        *,
        metrics: Names = (),
        arms: Names = (),
        trials: bool = False,
        transpose: bool | None = False,
        spread: str = "ci",
        ticks: bool = False,
        difference: bool = False,
    ) -> Answer:
        """`table` laid out for people: print it, show it in a notebook, or `.write(output="table.tex")`."""
        selection = Selection(_listed(metrics), _listed(arms), trials)
        return layout.table(
            self._scores(study), selection, layout.Style(transpose, spread, ticks, difference)
        )

    def compare(
        self,
        study: str | None = None,
        *,
        metrics: Names = (),
        arms: Names = (),
        baseline: str | None = None,
        trials: bool = False,
    ) -> pa.Table:
        selection = Selection(_listed(metrics), _listed(arms), trials)
        return _rows(comparison.compare(self._scores(study), selection, baseline))

    def effects(self, study: str | None = None, *, metrics: Names = ()) -> pa.Table:
        found = self._scores(study)
        return _rows(effects.effects(found, Selection(_listed(metrics)), searches.load(found.manifest)))

    def plot(
        self,
        kind: str = "differences",
        study: str | None = None,
        *,
        metrics: Names = (),
        arms: Names = (),
        settings: Names = (),
        width: str | float = "column",
    ) -> Figure:
        from studies.report import figures

        # In the command's order, as `table` takes it: plot("quickstart", "curves").
        if kind not in figures.KINDS and study in figures.KINDS:
            kind, study = study, kind
        selection = Selection(_listed(metrics), _listed(arms))
        return figures.plot(self.store, self._name(study), kind, selection, _listed(settings), width).figure

    def _name(self, study: str | None) -> str:
        names = [name] if (name := study or self.study) else self.studies()
        if len(names) != 1:
            raise InputError(f"name a study; the store {self.store.uri} has {', '.join(names) or 'none'}")
        return names[0]

    def _scores(self, study: str | None) -> Scores:
        return scores.read(self.store, self._name(study))


def _listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _rows(answer: Answer) -> pa.Table:
    """An Arrow table takes no subclass and no attribute, so a notebook is told how to show these ones."""
    rows = answer.arrow()
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        _recent.append((rows, answer))
        shell.display_formatter.formatters["text/html"].for_type(pa.Table, _as_html)
    return rows


def _as_html(rows: pa.Table) -> str | None:
    return next((answer._repr_html_() for own, answer in _recent if own is rows), None)

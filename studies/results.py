"""A store's results, for Python."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from core.errors import InputError
from studies.analysis import comparison, effects, query, scores, searches, summary
from studies.analysis.scores import Scores, Selection
from studies.store.store import Store

Names = str | Sequence[str]
"""One name or pattern, or several."""


class Results:
    """Each call reads the store afresh, and gives the rows of the command of the same name."""

    def __init__(self, store: Store | str | Path, study: str | None = None) -> None:
        self.store = store if isinstance(store, Store) else Store(store)
        self.study = study

    def __repr__(self) -> str:
        return f"Results({self.store.uri!r}, study={self.study!r})"

    def studies(self) -> list[str]:
        return self.store.studies()

    def sql(self, sql: str) -> pa.Table:
        return query.query(self.store, sql)

    def table(
        self, study: str | None = None, *, metrics: Names = (), arms: Names = (), trials: bool = False
    ) -> pa.Table:
        return summary.table(self._scores(study), Selection(_listed(metrics), _listed(arms), trials)).arrow()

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
        return comparison.compare(self._scores(study), selection, baseline).arrow()

    def effects(self, study: str | None = None, *, metrics: Names = ()) -> pa.Table:
        found = self._scores(study)
        searched = searches.load(found.manifest)
        return effects.effects(found, Selection(_listed(metrics)), searched).arrow()

    def _scores(self, study: str | None) -> Scores:
        names = [name] if (name := study or self.study) else self.studies()
        if len(names) != 1:
            raise InputError(f"name a study; the store {self.store.uri} has {', '.join(names) or 'none'}")
        return scores.read(self.store, names[0])


def _listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names

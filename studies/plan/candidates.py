"""The stored runs that a plan might use, by what they were asked to compute."""

import contextlib
from collections import defaultdict
from collections.abc import Collection

from studies.store.files import DamagedFileError
from studies.store.index import Index
from studies.store.records import Record
from studies.store.store import Store, planned_runs


class Candidates:
    def __init__(self, store: Store, index: Index, preferred: Collection[str]) -> None:
        """`preferred` are the ids that the study had last time, so that its table stays as it was."""
        self._preferred = preferred
        self.records = {run_id: record for run_id, record in index.results.items() if record.is_final}
        """Each run that would end the same way again, and the last checkpoint or pause of each other."""
        for run_id in {
            path.partition("/")[0] for path in store.disk.list("unfinished")
        } - self.records.keys():
            if unfinished := store.unfinished(run_id):
                self.records[run_id] = unfinished[0]
        self._by_recipe: dict[str | None, list[Record]] = defaultdict(list)
        for record in self.records.values():
            self._by_recipe[record.recipe].append(record)
        if self._by_recipe.pop(None, None):
            self._add_first_release(store)

    def _add_first_release(self, store: Store) -> None:
        """Its records name no recipe, but its studies do."""
        recipes: dict[str, str] = {}
        for path in (path for name in store.studies() for path in store.manifest_paths(name)):
            with contextlib.suppress(FileNotFoundError, DamagedFileError):
                recipes |= {run.run_id: run.recipe for run in planned_runs(store.study_at(path)[1])}
        for run_id, recipe in recipes.items():
            if (record := self.records.get(run_id)) and record.recipe is None:
                self._by_recipe[recipe].append(record)

    def of(self, *recipes: str) -> list[Record]:
        """The best first."""
        found = [record for recipe in recipes for record in self._by_recipe.get(recipe, ())]
        return sorted(found, key=self._rank, reverse=True)

    def _rank(self, record: Record) -> tuple[bool, bool, bool, str]:
        return record.status == "done", record.has_ended, record.run_id in self._preferred, record.attempt

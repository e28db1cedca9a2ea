"""Keeps a table from mixing versions of a library, or precisions, unless the user accepts that."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from core.errors import InputError
from studies.plan.staleness import Staleness
from studies.store.records import Record

THREADS = "threads"
"""Recorded beside the versions, where Ablata chose the number."""
UNCHECKED = (THREADS, "ablata", "fast_path", "fast_path_fault")
MAX_NAMED = 4


class Versions:
    def __init__(self, staleness: Staleness, accept: bool) -> None:
        self._staleness, self._accept = staleness, accept
        self.newest: dict[str, tuple[str, str]] = {}
        """The attempt and the version, by name, among all runs that the table could use."""
        self._runs: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        """The ids of the table's runs, by name and version."""

    def notice(self, record: Record) -> None:
        for name, version in record.versions.items():
            self.newest[name] = max(self.newest.get(name, ("", "")), (record.attempt, version))

    def add(self, record: Record) -> None:
        self.notice(record)
        for name, version in record.versions.items():
            self._runs[name][version].append(record.run_id)

    def threads(self) -> int | None:
        """What most of the table's runs had."""
        counts = self._runs.get(THREADS)
        return int(max(counts, key=lambda count: len(counts[count]))) if counts else None

    def present(self, installed: Callable[[str], str | None]) -> dict[str, str]:
        """What a new run would have, as far as that is known."""
        return {name: version for name in self._runs if (version := installed(name))}

    def wanted(self, installed: Callable[[str], str | None]) -> dict[str, str]:
        """For `--recompute`: what is installed, or else what the newest run had."""
        newest = {name: version for name, (_, version) in self.newest.items() if name not in UNCHECKED}
        return {name: installed(name) or version for name, version in newest.items()}

    def check(self, new: Mapping[str, str]) -> None:
        """Raises unless the table's runs go together, and with a run that has the `new` versions."""
        conflicts = []
        for name, runs in self._runs.items():
            if name in UNCHECKED or (len(runs) == 1 and new.get(name) in (None, *runs)):
                continue
            target = new.get(name) or max(runs, key=lambda version: (self._fits(name, version), version))
            for version, run_ids in runs.items():
                others = [run_id for run_id in run_ids if not self._may_be(run_id, name, version, target)]
                for run_id in others if self._accept else ():
                    self._staleness.add_stand_in(run_id, f"{name} {version}", target)
                if others and not self._accept:
                    then = f"{name} {version} ({len(others)} stored run{'s' * (len(others) > 1)})"
                    conflicts.append(f"{then} with {target}")
        if conflicts:
            more = f", and {len(conflicts) - MAX_NAMED} more" if conflicts[MAX_NAMED:] else ""
            raise InputError(
                f"the table would mix {', '.join(conflicts[:MAX_NAMED])}{more}. Give --recompute to compute"
                " those runs again, or --accept-stale to keep them"
            )

    def _fits(self, name: str, target: str) -> int:
        runs = self._runs[name]
        return sum(
            self._may_be(run_id, name, version, target) for version in runs for run_id in runs[version]
        )

    def _may_be(self, run_id: str, name: str, version: str, target: str) -> bool:
        return version == target or target in self._staleness.stand_ins(run_id, f"{name} {version}")

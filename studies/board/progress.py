"""The top of the Study tab: how far a study is, its grid of runs, and one run in full."""

import json
import re
import shlex
from collections import Counter
from functools import cached_property
from typing import Any

from markupsafe import Markup

from studies.analysis import wording
from studies.analysis.pace import OpenRun, seconds_left
from studies.board.runs import STATUSES, StoredRun, by_arm_and_seed, status_of
from studies.report import record
from studies.report.sections import TEMPLATES, macro
from studies.spec.keys import flattened
from studies.spec.secrets import hidden, without_secrets
from studies.store import presence
from studies.store.files import DamagedFileError
from studies.store.records import OUTPUT, Record, read_file
from studies.store.store import Store
from studies.store.views import connect

MOST_CELLS = 20_000
MOST_OUTPUT = 20_000


def _macro(name: str, *arguments: Any) -> Markup:
    return getattr(TEMPLATES.get_template("board/tab.html.jinja").module, name)(*arguments)


class Overview:
    """A snapshot of a study's runs."""

    def __init__(self, store: Store, study: str) -> None:
        self._store, self._manifest = store, store.manifest(study)
        with connect(store, [study], curves=False, sql="runs") as db:
            found, self._failures = by_arm_and_seed(db, study), record.failures(db)
        self._seeds = {arm.name: found[arm.name] for arm in self._manifest.arms if arm.name in found}
        runs = (run for seeds in found.values() for own in seeds.values() for run in own)
        self._distinct = list({run.run_id: run for run in runs}.values())
        self._counts = Counter(run.outcome for run in self._distinct)

    @cached_property
    def failures(self) -> Markup:
        return macro("failures", self._failures) if self._failures else Markup()

    @property
    def is_open(self) -> bool:
        """More results may come."""
        return bool(self._counts["running"] or self._counts["pending"] or self._to_come())

    @cached_property
    def html(self) -> Markup:
        counts = {status: self._counts[status] for status in reversed(STATUSES) if self._counts[status]}
        grid = [
            (arm, [(seed, status_of(runs)) for seed, runs in seeds.items()])
            for arm, seeds in self._seeds.items()
        ]
        most = MOST_CELLS // max([1, *(len(cells) for _, cells in grid)]) or 1
        if len(grid) > most:
            grid.sort(key=lambda row: min((STATUSES.index(status) for _, status in row[1]), default=0))
        return _macro("progress", self._manifest, counts, self._outlook(), grid[:most], len(grid[most:]))

    def _outlook(self) -> str:
        if self._manifest.imported:
            return f"Imported from {self._manifest.imported}."
        waiting = [run for run in self._distinct if run.status in ("running", "pending")]
        is_driven = bool(self._counts["running"] or presence.signs(self._store.disk, presence.DRIVERS))
        if not self.is_open:
            return "All runs have ended."
        if not is_driven:
            return "Nothing is running. `ablata run` goes on from here."
        left = seconds_left(
            [(run.stage, run.seconds) for run in self._distinct if run.status == "done" and run.seconds],
            [OpenRun(run.stage, run.seconds or 0, run.details.get("fraction")) for run in waiting],
            self._to_come(),
            max(self._counts["running"], 1),
        )
        return "Estimating the time left." if left is None else f"About {record.duration(left)} left."

    def _to_come(self) -> float:
        """The runs of the trials that a search has yet to suggest."""
        searches, arms = self._manifest.searches.values(), max(len(self._seeds), 1)
        wanted = self._manifest.spec.get("search", {}).get("trials", 0)
        return sum(max(wanted - len(search.trials), 0) for search in searches) * len(self._distinct) / arms

    def run_html(self, arm: str, seed: int) -> Markup:
        runs = self._seeds.get(arm, {}).get(seed, [])
        return _macro("run", arm, seed, [self._described(run) for run in runs]) if runs else Markup()

    def _described(self, run: StoredRun) -> dict[str, Any]:
        """A store of an earlier release may hold secrets."""
        details, config = run.details, json.loads(run.config)
        facts = {
            "Time": run.seconds and record.duration(run.seconds),
            "Device": run.device,
            "Machine": run.node,
        }
        facts |= {"Folder": run.folder, "Id": run.run_id}
        texts = {
            "Command line": shlex.join(details.get("command", ())),
            "Error": run.error or "",
            "Output": self._output(run)[-MOST_OUTPUT:],
        }
        return {
            "stage": run.stage,
            "status": run.outcome,
            "facts": {name: fact for name, fact in facts.items() if fact},
            "settings": {key: wording.level(value) for key, value in flattened(hidden(config)).items()},
            "texts": {name: without_secrets(text, config) for name, text in texts.items() if text},
        }

    def _output(self, run: StoredRun) -> str:
        if run.record is None or "output" in run.details:
            return as_shown(run.details.get("output", ""))
        try:
            printed = read_file(self._store.disk, Record.model_validate_json(run.record), OUTPUT)
        except DamagedFileError as error:
            return str(error)
        return as_shown(printed[-50 * MOST_OUTPUT :].decode(errors="replace"))


def as_shown(output: str) -> str:
    """As a terminal leaves it: a progress bar in its last state, and no colour codes."""
    lines = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)

"""Which of a table's columns are settings, and which are metrics."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from studies.analysis.scores import choose
from studies.importing import names, numbers
from studies.importing.cells import Cells
from studies.importing.found import Choices
from studies.spec.secrets import SECRET_NAME

DONE = r"^(finished|done|complete|completed|terminated|success|succeeded|ok)$"


@dataclass
class Roles:
    seed: str | None = None
    run: str | None = None
    """Each run's name."""
    state: str | None = None
    seconds: str | None = None
    step: str | None = None
    metric: str | None = None
    """In a long table, the column that names what the one column of `metrics` holds."""
    settings: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)

    @property
    def identity(self) -> list[str]:
        """The columns that tell runs apart."""
        return [*self.settings, *filter(None, [self.seed, self.run])]


def groups(columns: Iterable[pa.Array | np.ndarray], length: int) -> np.ndarray:
    """For each row, the number of its combination of values, counted in the order of appearance."""
    found = np.zeros(length, np.int64)
    for column in columns:
        own = pc.dictionary_encode(column, null_encoding="encode")
        combined = found * len(own.dictionary) + own.indices.to_numpy()
        found = pc.dictionary_encode(combined).indices.to_numpy().astype(np.int64)
    return found


def assign(cells: Cells, choices: Choices) -> Roles:
    free = [name for name in cells.columns if cells.columns[name].null_count < len(cells.rows)]
    numeric = {name for name in free if numbers.is_numeric(cells.columns[name])}

    def take(name: str | None) -> str | None:
        if name in free:
            free.remove(name)
        return name

    def take_having(role: re.Pattern[str], among: Iterable[str] | None = None) -> str | None:
        return take(names.having(role, free if among is None else [name for name in free if name in among]))

    roles = Roles(settings=[names.named(name, cells.columns, "--arm") for name in choices.arms])
    for name in roles.settings:
        take(name)
    roles.seed = take(choices.seed and names.named(choices.seed, free, "--seed")) or take_having(names.SEED)
    roles.step = take(choices.step and names.named(choices.step, free, "--step"))
    if (value := names.having(names.VALUE, free)) and (
        metric := take_having(names.METRIC, {*free} - numeric)
    ):
        roles.metric, roles.metrics = metric, [value]
    elif choices.metrics:
        roles.metrics = choose(choices.metrics, free, "column")
    for name in roles.metrics:
        take(name)
    stating = [name for name in free if names.STATE.fullmatch(names.plain(name))]
    roles.state = take(next((name for name in stating if pc.any(_are_done(cells, name)).as_py()), None))
    roles.seconds = take_having(names.SECONDS, numeric)
    roles.run = take(next((n for n in free if names.plain(n) == "name"), None)) or take_having(names.RUN)
    steps = [name for step in names.STEPS for name in free if names.plain(name) == step and name in numeric]
    free = [name for name in free if name not in steps and not _is_bookkeeping(name)]
    _Sorting(cells, roles, numeric).sort(free, steps)
    return roles


def _are_done(cells: Cells, state: str) -> pa.Array:
    return pc.match_substring_regex(cells.columns[state], DONE, ignore_case=True)


def _is_bookkeeping(name: str) -> bool:
    plain = names.plain(name)
    return bool(names.BOOKKEEPING.fullmatch(plain) or names.RUN.fullmatch(plain) or SECRET_NAME.search(name))


class _Sorting:
    """A column is a setting if its name says so, or if runs can't be told apart without it."""

    def __init__(self, cells: Cells, roles: Roles, numeric: set[str]) -> None:
        self.roles, self.numeric, self.are_metrics_given = roles, numeric, bool(roles.metrics)
        self.columns, self.length = cells.columns, len(cells.rows)
        if roles.state:
            # A run that crashed and its second try are alike in every setting.
            done = _are_done(cells, roles.state).fill_null(True)
            self.columns = {name: texts.filter(done) for name, texts in cells.columns.items()}
            self.length = pc.sum(done, min_count=0).as_py()
        self._codes: dict[tuple[str, ...], np.ndarray] = {}

    def codes(self, *columns: str | None) -> np.ndarray:
        key = tuple(filter(None, columns))
        if key not in self._codes:
            parts = [self.codes(*key[:-1]), self.columns[key[-1]]] if key else []
            self._codes[key] = groups(parts, self.length)
        return self._codes[key]

    def count(self, *columns: str | None) -> int:
        return int(self.codes(*columns).max(initial=-1)) + 1

    def sort(self, free: list[str], steps: list[str]) -> None:
        roles = self.roles
        known = [name for name in free if names.SETTING.fullmatch(names.plain(name))]
        roles.settings += [name for name in known if name not in self.numeric]
        roles.step = roles.step or next(filter(self._counts_steps, steps), None)
        rest = sorted(
            (n for n in free if n not in roles.settings), key=lambda n: (n not in known, n in self.numeric)
        )
        for name in rest:
            if self._is_named_setting(name) if name in known else self._is_setting(name):
                roles.settings.append(name)
            elif name in self.numeric and not self.are_metrics_given:
                roles.metrics.append(name)
            elif self.count(name) > 1:
                roles.unused.append(name)

    def _counts_steps(self, name: str) -> bool:
        """And isn't each run's last step: every run passes through the same ones."""
        roles, steps = self.roles, self.count(name)
        runs = self.count(*roles.identity)
        if steps < 2 or self.count(*roles.identity, name) < 2 * runs:
            return False
        return (runs > 1 and steps < self.count(*roles.identity, name)) or (runs == 1 and self._rises(name))

    def _rises(self, name: str) -> bool:
        values = numbers.parse(self.columns[name], ".")[0].drop_null().to_numpy()
        return bool(np.mean(np.diff(values) >= 0) >= 0.5)

    def _has_twins(self) -> bool:
        roles = self.roles
        return self.count(*roles.settings, roles.seed or roles.run, roles.step, roles.metric) < self.length

    def _is_named_setting(self, name: str) -> bool:
        """A learning rate that changes along a curve is a metric."""
        if not self.roles.step:
            return True
        identity = self.roles.identity
        return self.count(*identity, name) - self.count(*identity) < self.count(self.roles.step) - 1 or (
            self._has_twins() and self.count(name, self.roles.step) >= 2 * self.count(self.roles.step)
        )

    def _is_setting(self, name: str) -> bool:
        roles, is_text = self.roles, name not in self.numeric
        texts = self.columns[name]
        # A value that occurs once shows a metric, and looking at one saves counting them all.
        if not is_text and self.length and pc.sum(pc.equal(texts, texts[self.length // 2])).as_py() == 1:
            return False
        sizes = np.bincount(self.codes(name))
        if not is_text and (not sizes.size or sizes.min() < 2):
            return False
        arms = self.count(*roles.settings)
        if self.count(*roles.settings, name) == arms:
            return is_text and len(sizes) > 1
        if roles.seed and self._has_twins():
            return True
        if is_text and arms == 1:
            return not (roles.run or roles.seed) or sizes.max() > 1
        cells = np.bincount(self.codes(*roles.settings, name))
        return not roles.seed and cells.min() == cells.max() > 1

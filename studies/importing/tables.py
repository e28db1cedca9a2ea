"""Runs from a table. Wide: a column for each metric. Long: a row for each value. Either may have steps."""

import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.errors import InputError
from core.files import quoted
from studies.analysis import wording
from studies.importing import columns, names, numbers, shapes
from studies.importing.cells import Cells, read_csv, read_parquet
from studies.importing.columns import Roles, groups
from studies.importing.found import POINTS, Choices, Foreign, ForeignRun
from studies.plan.designs import refuse_beyond_limit

COLOURING = re.compile(r"\x1b\[[\d;]*m")
WORDS = {"true": True, "false": False, "none": None, "null": None, "-": None}


def read(path: Path, choices: Choices, is_parquet: bool = False) -> Foreign:
    notes: list[str] = []
    cells = read_parquet(path) if is_parquet else read_csv(path)
    if len(cells.rows) and cells.columns:
        cells = shapes.unfolded(shapes.only_runs(cells, notes))
    if not len(cells.rows):
        raise InputError(f"{path} has no runs below its header")
    for name, texts in cells.columns.items():
        if not numbers.is_numeric(texts):
            cells.columns[name] = _in_one_spelling(texts, notes)
    roles = columns.assign(cells, choices)
    if not roles.metrics:
        raise InputError(f"{path} has no column of numbers that looks like a metric; name one with --metric")
    if roles.step:
        notes.append(f"Curves go by {roles.step}, and a run's result is its last value.")
    if roles.unused:
        notes.append(f"Columns left out: {wording.listing(roles.unused)}.")
    table = _Table(cells, roles)
    points, first_rows = table.points()
    return Foreign(table.runs(first_rows), points, lambda run: cells.place(first_rows[run]), notes=notes)


def _in_one_spelling(texts: pa.Array, notes: list[str]) -> pa.Array:
    """A stray `Baseline` among many a `baseline` is a slip. Spellings that are as common are meant."""
    encoded = texts.dictionary_encode()
    if 2 * len(encoded.dictionary) > len(texts) + 2:
        return texts
    spellings = [
        unicodedata.normalize("NFC", COLOURING.sub("", text)) for text in encoded.dictionary.to_pylist()
    ]
    counts = Counter[str]()
    for text, count in zip(spellings, np.bincount(encoded.indices.drop_null()).tolist(), strict=True):
        counts[text] += count
    usual: dict[str, str] = {}
    meant = {}
    for text, count in counts.most_common():
        other = usual.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
        meant[text] = other if len(text) > 2 and count < counts[other] else text
        if meant[text] != text:
            notes.append(f"{quoted(text)} is read as {quoted(other)}.")
    return pa.array([meant[text] for text in spellings], pa.string()).take(encoded.indices)


class _Table:
    def __init__(self, cells: Cells, roles: Roles) -> None:
        self.cells, self.roles = cells, roles
        self._mark = numbers.decimal_mark(filter(numbers.is_numeric, cells.columns.values()))

    def mark(self, name: str) -> str:
        texts = self.cells.columns[name]
        if mark := numbers.decimal_mark([texts]) or self._mark:
            return mark
        if (row := pc.index(pc.match_substring_regex(texts, r"^[^a-z]*\d,\d"), True).as_py()) >= 0:
            raise self.cells.error(
                row, f"{texts[row]} could have decimals or thousands; write it without a comma"
            )
        return "."

    def numbers(self, name: str) -> pa.Array:
        texts = self.cells.columns[name]
        values, misfit = numbers.parse(texts, self.mark(name))
        if misfit is not None:
            raise self.cells.error(
                misfit, f"{quoted(texts[misfit].as_py())} under {quoted(name)} is no number"
            )
        return values

    def steps(self) -> pa.Array:
        if not self.roles.step:
            return pa.nulls(len(self.cells.rows), pa.int64())
        values = self.numbers(self.roles.step)
        try:
            return values.cast(pa.int64())
        except pa.ArrowInvalid:
            raise InputError(
                f"{self.roles.step!r} isn't all whole numbers; name the steps with --step"
            ) from None

    def points(self) -> tuple[pa.Table, np.ndarray]:
        """And the first row of each run."""
        cells, roles, length = self.cells, self.roles, len(self.cells.rows)
        if not roles.step and not roles.metric:
            refuse_beyond_limit(length)
        steps, rows = self.steps(), np.arange(length)
        parts = [
            pa.table([rows, steps, metric, self.numbers(name)], schema=POINTS)
            for name in roles.metrics
            for metric in [cells.columns[roles.metric] if roles.metric else pa.repeat(name, length)]
        ]
        if roles.step or roles.metric:
            runs = groups(
                [cells.columns[name] for name in [*roles.identity, *filter(None, [roles.state])]], length
            )
            # A named run that logs a step twice has resumed. Otherwise that is another run.
            places = groups([runs, steps, *([cells.columns[roles.metric]] if roles.metric else [])], length)
            if not (roles.step and roles.run) and places.max() + 1 < length:
                runs = groups([runs, np.max([_repeats(places, part) for part in parts], axis=0)], length)
        else:
            runs = rows
        first_rows = np.unique(runs, return_index=True)[1]
        refuse_beyond_limit(len(first_rows))
        points = pa.concat_tables(part.set_column(0, "run", pa.array(runs)) for part in parts)
        return points.filter(pc.field("value").is_valid() & pc.field("metric").is_valid()), first_rows

    def values(self, name: str, rows: np.ndarray) -> list[Any]:
        """A setting's values: numbers, booleans and text."""
        encoded = self.cells.columns[name].take(rows).dictionary_encode()
        typed = [WORDS.get(text.lower(), text) for text in encoded.dictionary.to_pylist()]
        if numbers.is_numeric(self.cells.columns[name]):
            for at, number in enumerate(numbers.parse(encoded.dictionary, self.mark(name))[0].to_pylist()):
                if number is not None and np.isfinite(number):
                    typed[at] = int(number) if number.is_integer() and abs(number) < 2**53 else number
        return [None if at is None else typed[at] for at in encoded.indices.to_pylist()]

    def runs(self, rows: np.ndarray) -> list[ForeignRun]:
        roles = self.roles
        keys = [*roles.settings, *filter(None, [roles.seed])]
        lists = [self.values(name, rows) for name in keys]
        keys = [names.own_key(key) for key in keys]
        runs = [ForeignRun(dict(zip(keys, own, strict=True))) for _, *own in zip(rows, *lists, strict=True)]
        if roles.run and not numbers.is_numeric(self.cells.columns[roles.run]):
            # A name tells the arm only where no setting does. W&B's own names are random words.
            is_needed = all(len(set(values)) < 2 for values in lists[: len(roles.settings)])
            for run, name in zip(runs, self.cells.columns[roles.run].take(rows).to_pylist(), strict=True):
                told = names.settings_of(name or "")
                wanted = [key for key in told if (not roles.seed if key == "seed" else is_needed)]
                run.settings = {key: told[key] for key in wanted} | run.settings
        if roles.seconds:
            for run, seconds in zip(runs, self.values(roles.seconds, rows), strict=True):
                run.seconds = seconds if isinstance(seconds, int | float) else None
        for run, state in zip(runs, self.values(roles.state, rows) if roles.state else (), strict=False):
            if isinstance(state, str) and not re.match(columns.DONE, state, re.IGNORECASE):
                is_pruned = state.lower() == "pruned"
                run.status, run.error = (
                    ("pruned", None) if is_pruned else ("failed", f"its state is {state!r}")
                )
        return runs


def _repeats(places: np.ndarray, points: pa.Table) -> np.ndarray:
    """For each row with a value, how many before it gave one for the same run, step and metric."""
    filled = points["value"].is_valid().to_numpy()
    keys = 2 * places + filled
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts * filled

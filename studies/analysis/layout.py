"""`table`, laid out for people: arms down the side, and a column for each metric or each data set."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from core.errors import InputError
from studies.analysis import numerals, summary, wording
from studies.analysis.answer import Answer, Row
from studies.analysis.formats import Spread
from studies.analysis.labels import Labels, format_of
from studies.analysis.scores import Scores, Selection
from studies.analysis.sheet import BOLD, TICK, Cell, Sheet

KINDS = {"no learning": " (no learning)", "published": " (published)", "arm": ""}
SPREADS = {"ci": " ± 95% interval", "sd": " ± standard deviation", "se": " ± standard error", "none": ""}
ABSENCES = ("failed", "diverged", "pruned")
DIFFERENCE = "Δ"
BLANK = Cell(wording.BLANK, number=True)

Line = tuple[str, str]
"""A row's kind and name."""


@dataclass(frozen=True)
class Style:
    transpose: bool | None = False
    """With None, metrics go down the side when there are many more of them than arms."""
    spread: str = Spread.ci
    ticks: bool = False
    """A column for each component, with a tick where the arm has it."""
    difference: bool = False
    """From the baseline, beside each value."""


class Column(NamedTuple):
    heading: str
    cells: dict[Line, Cell]


def table(scores: Scores, selection: Selection, style: Style | None = None) -> Answer:
    style = style or Style()
    if style.spread not in SPREADS:
        raise InputError(f"the spread is one of {', '.join(SPREADS)}, not {style.spread!r}")
    if style.ticks and not scores.manifest.components:
        raise InputError(
            f"{scores.manifest.name!r} is no ablation of components, so there is nothing to tick"
        )
    rows = summary.rows(scores, selection)
    return Answer(summary.COLUMNS, rows, partial(_sheets, scores, selection, style, rows))


def _sheets(scores: Scores, selection: Selection, style: Style, rows: list[Row]) -> list[Sheet]:
    return _Tabulation(scores, selection, style, rows).sheets()


class _Tabulation:
    def __init__(self, scores: Scores, selection: Selection, style: Style, rows: list[Row]) -> None:
        self.scores, self.selection, self.style, self.rows = scores, selection, style, rows
        self.manifest, self.labels = scores.manifest, Labels(scores.manifest.labels)
        across = self.manifest.across
        self.arms = {arm.within(across): arm for arm in scores.arms(selection)}
        self.lines = list(dict.fromkeys([*(("arm", name) for name in self.arms), *map(_line, rows)]))
        self.baseline = next(
            (a.within(across) for a in self.manifest.arms if a.name == self.manifest.baseline), None
        )
        counts = Counter(row["n"] for row in rows if row["n"])
        self.usual = counts.most_common(1)[0][0] if counts else 0
        self.groups: dict[str, dict[str | None, list[Row]]] = {
            metric: {} for metric in scores.shown_metrics(selection, (row["metric"] for row in rows))
        }
        for row in rows:
            self.groups[row["metric"]].setdefault(row["across"], []).append(row)

    def sheets(self) -> list[Sheet]:
        """With several problems, each metric has a sheet of its own."""
        if not any(row["across"] for row in self.rows):
            columns = [
                column
                for metric, groups in self.groups.items()
                for own in [groups.get(None, [])]
                for column in self._columns(self._heading(metric), own, self._numerals(metric, own))
            ]
            return [self._sheet(self.manifest.name, columns, is_last=True)]
        metrics = [metric for metric, groups in self.groups.items() if groups]
        return [
            self._sheet(
                f"{self.manifest.name}, {self._heading(m)}", list(self._problems(m)), m == metrics[-1]
            )
            for m in metrics
        ]

    def _heading(self, metric: str) -> str:
        return wording.with_arrow(self.labels(metric), self.scores.direction(metric))

    def _spread(self, row: Row) -> float | None:
        return wording.margin_of(row) if self.style.spread in ("ci", "none") else row[self.style.spread]

    def _numerals(self, metric: str, rows: list[Row]) -> numerals.Numerals:
        own = [row for row in rows if row["kind"] == "arm" and row["n"]] or rows
        return numerals.for_column(
            (r["mean"] for r in own), map(self._spread, own), format_of(self.manifest, metric)
        )

    def _problems(self, metric: str) -> Iterator[Column]:
        groups = self.groups[metric]
        numeral = self._numerals(metric, [row for rows in groups.values() for row in rows])
        for problem in sorted(groups, key=lambda problem: problem is None):
            yield from self._columns(
                "mean" if problem is None else self.labels(problem), groups[problem], numeral
            )
        ranked = [row for row in groups.get(None, ()) if row["mean_rank"] is not None]
        if ranked:
            yield Column("rank ↓", {_line(row): Cell(f"{row['mean_rank']:.1f}", True) for row in ranked})

    def _columns(self, heading: str, rows: list[Row], numeral: numerals.Numerals) -> Iterator[Column]:
        yield Column(heading, {_line(row): self._cell(row, numeral) for row in rows})
        if self.style.difference and rows:
            base = self._baseline_mean(rows[0])
            others = [row for row in rows if row["mean"] is not None and _line(row) != ("arm", self.baseline)]
            cells = {
                _line(row): Cell(numeral(row["mean"] - base, signed=True), True)
                for row in others
                if base is not None
            }
            yield Column(DIFFERENCE, cells)

    def _baseline_mean(self, like: Row) -> float | None:
        """The baseline need not be among the arms that are shown."""
        rows = self.groups[like["metric"]][like["across"]]
        if self.baseline not in self.arms:
            rows = summary.rows(self.scores, Selection([like["metric"]]))
        wanted = ("arm", self.baseline), like["across"]
        return next((row["mean"] for row in rows if (_line(row), row["across"]) == wanted), None)

    def _cell(self, row: Row, numeral: numerals.Numerals) -> Cell:
        absent = [kind for kind in ABSENCES if row[kind]]
        if row["n"] == 0:
            return Cell(next(iter(absent), "missing"), number=True)
        remark = ", ".join(f"{row[kind]} {kind}" for kind in absent)
        if not absent and row["n"] not in (None, self.usual):
            remark = f"n={row['n']}"
        spread = None if self.style.spread == "none" else self._spread(row)
        return Cell(numeral(row["mean"], spread), True, bool(row["best"]), remark)

    def _sheet(self, name: str, columns: list[Column], is_last: bool) -> Sheet:
        unit, spread = self.scores.unit, SPREADS[self.style.spread]
        what = f"mean{spread} over {self.usual} {unit}s" if self.usual > 1 else f"one {unit}, so no intervals"
        title, notes = f"{name}: {what if self.usual else 'no results yet'}", self._notes() if is_last else []
        leading = self._leading()
        is_many = len(columns) > max(len(self.lines), 4) and not (self.style.ticks or self.manifest.across)
        if self.style.transpose or (self.style.transpose is None and is_many):
            names = [cell.text for cell in self._names().cells.values()]
            columns = [*leading[-len(self.manifest.components) :], *columns] if self.style.ticks else columns
            turned = [
                [Cell(heading), *(cells.get(line, BLANK) for line in self.lines)]
                for heading, cells in columns
            ]
            corner = self.labels(self.manifest.across or "metric")
            return Sheet([corner, *names], turned, title, notes, maths=self.labels.maths)
        every = [*leading, *columns]
        grid = [[cells.get(line, BLANK) for _, cells in every] for line in self.lines]
        return Sheet(
            [heading for heading, _ in every], grid, title, notes, {len(self.arms): ""}, self.labels.maths
        )

    def _names(self) -> Column:
        return Column(
            self.labels("arm"), {line: Cell(self.labels(line[1]) + KINDS[line[0]]) for line in self.lines}
        )

    def _leading(self) -> list[Column]:
        """The arms' names, which ticks replace where they say as much."""
        if not self.style.ticks:
            return [self._names()]
        kept = {("arm", name): tuple(arm.components or ()) for name, arm in self.arms.items()}
        ticks = [
            Column(
                self.labels(part), {line: Cell(TICK * (part in kept.get(line, ()))) for line in self.lines}
            )
            for part in self.manifest.components
        ]
        return ticks if len(set(kept.values())) == len(self.lines) else [self._names(), *ticks]

    def _notes(self) -> list[str]:
        notes = [BOLD + "the best arm and all that can't be told from it."] * any(
            r["best"] for r in self.rows
        )
        if self.style.difference and self.baseline:
            notes.append(f"{DIFFERENCE}: the mean minus that of {self.labels(self.baseline)}.")
        return [*notes, *summary.notes(self.scores, self.selection, self.rows)]


def _line(row: Row) -> Line:
    return row["kind"], row["arm"]

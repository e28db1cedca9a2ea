"""A table laid out for people, and its looks in Markdown and LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from studies.analysis import escaping

BOLD = "Bold: "
"""Opens the note that says what bold cells mean."""


class Cell(NamedTuple):
    text: str
    number: bool = False
    bold: bool = False


@dataclass(frozen=True)
class Sheet:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    notes: Sequence[str] = ()
    groups: Mapping[int, str] = field(default_factory=dict)
    """The rows that start a group, each with the group's heading, which may be empty."""

    @property
    def numeric(self) -> list[bool]:
        return [any(row[column].number for row in self.rows) for column in range(len(self.header))]


def as_markdown(sheet: Sheet) -> str:
    def cell(item: Cell) -> str:
        text = escaping.markdown(item.text)
        return f"**{text}**" if item.bold else text

    rows = [
        [escaping.markdown(name) for name in sheet.header],
        ["---:" if number else ":---" for number in sheet.numeric],
    ]
    for index, row in enumerate(sheet.rows):
        if heading := sheet.groups.get(index):
            rows.append([f"*{escaping.markdown(heading)}*", *[""] * (len(row) - 1)])
        rows.append([cell(item) for item in row])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    title = [escaping.markdown(sheet.title)] if sheet.title else []
    return "\n\n".join([*title, table, *map(escaping.markdown, sheet.notes)]) + "\n"


def as_latex(sheet: Sheet) -> str:
    """A `tabular` that needs only booktabs. The title and notes are comments, to make a caption from."""

    def cell(item: Cell) -> str:
        text = escaping.latex(item.text.replace("-", "−") if item.number else item.text)
        return rf"\textbf{{{text}}}" if item.bold else text

    lines = [f"% {escaping.latex(note)}" for note in (sheet.title, *sheet.notes) if note]
    alignment = "".join("r" if number else "l" for number in sheet.numeric)
    lines += [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines.append(" & ".join(map(escaping.latex, sheet.header)) + r" \\")
    for index, row in enumerate(sheet.rows):
        if index == 0 or index in sheet.groups:
            lines.append(r"\midrule")
        if heading := sheet.groups.get(index):
            lines.append(rf"\multicolumn{{{len(row)}}}{{l}}{{\emph{{{escaping.latex(heading)}}}}} \\")
        lines.append(" & ".join(map(cell, row)) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"]) + "\n"

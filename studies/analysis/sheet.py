"""A table laid out for people, and its three looks: terminal text, Markdown and LaTeX."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from studies.analysis import escaping

GAP = "  "


@dataclass(frozen=True)
class Cell:
    text: str
    number: bool = False
    bold: bool = False


@dataclass(frozen=True)
class Sheet:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    notes: Sequence[str] = ()
    breaks: Sequence[int] = ()
    """Rows that start a new group."""

    @property
    def numeric(self) -> list[bool]:
        return [any(row[column].number for row in self.rows) for column in range(len(self.header))]


def as_text(sheet: Sheet, width: int | None = None, styled: bool = False) -> str:
    """Aligned columns. Those that don't fit in `width` go on in further blocks, each led by the first."""
    columns = [_Column(sheet, index, width) for index in range(len(sheet.header))]
    parts = [_block(block, sheet, styled) for block in _blocks(columns, width)]
    title = [_paragraph(sheet.title, width)] if sheet.title else []
    notes = ["\n".join(_paragraph(note, width) for note in sheet.notes)] if sheet.notes else []
    return "\n\n".join(title + parts + notes) + "\n"


def as_markdown(sheet: Sheet) -> str:
    def cell(item: Cell) -> str:
        text = escaping.markdown(item.text)
        return f"**{text}**" if item.bold else text

    rows = [
        [escaping.markdown(name) for name in sheet.header],
        ["---:" if number else ":---" for number in sheet.numeric],
        *([cell(item) for item in row] for row in sheet.rows),
    ]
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
    lines += [" & ".join(map(escaping.latex, sheet.header)) + r" \\", r"\midrule"]
    for index, row in enumerate(sheet.rows):
        lines += [r"\midrule"] * (index in sheet.breaks) + [" & ".join(map(cell, row)) + r" \\"]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"]) + "\n"


class _Column:
    """One column's lines. A bold cell also gets a star, which outlives a pipe or a paste."""

    def __init__(self, sheet: Sheet, index: int, width: int | None) -> None:
        cells = [row[index] for row in sheet.rows]
        self.right = any(cell.number for cell in cells)
        self.bold = [cell.bold for cell in cells]
        plain = " " if any(self.bold) else ""
        texts = [escaping.terminal(cell.text) + ("*" if cell.bold else plain) for cell in cells]
        name = escaping.terminal(sheet.header[index])
        self.width = max(map(cell_len, texts), default=0)
        self.width = max(self.width, *map(cell_len, _pieces(name) if width else [name]), 1)
        if width:
            self.width = min(self.width, max((width - len(GAP)) * (3 if index == 0 else 2) // 5, 8))
        self.header = _fold(name, self.width)
        self.cells = [_fold(text, self.width) for text in texts]

    def pad(self, text: str, bold: bool = False) -> str:
        space = " " * (self.width - cell_len(text))
        text = f"\x1b[1m{text}\x1b[0m" if bold else text
        return space + text if self.right else text + space


def _pieces(text: str) -> list[str]:
    """The text, cut after each slash, comma and word."""
    return re.findall(r"[^/, ]*[/, ]+[↑↓]?|[^/, ]+", text)


def _fold(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for piece in _pieces(text):
        for part in chop_cells(piece, width):
            if cell_len(lines[-1] + part.rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return [line.rstrip() for line in lines]


def _blocks(columns: list[_Column], width: int | None) -> list[list[_Column]]:
    blocks = [columns[:2]]
    for column in columns[2:]:
        if width and sum(other.width + len(GAP) for other in blocks[-1]) + column.width > width:
            blocks.append([columns[0]])
        blocks[-1].append(column)
    return blocks


def _block(columns: list[_Column], sheet: Sheet, styled: bool) -> str:
    height = max(len(column.header) for column in columns)
    out = _lines(columns, [[""] * (height - len(column.header)) + column.header for column in columns])
    rule = GAP.join("-" * column.width for column in columns)
    for row in range(len(sheet.rows)):
        out += [rule] * (row == 0 or row in sheet.breaks)
        bold = [column for column in columns if styled and column.bold[row]]
        out += _lines(columns, [column.cells[row] for column in columns], bold)
    return "\n".join(out)


def _lines(columns: list[_Column], cells: list[list[str]], bold: Sequence[_Column] = ()) -> list[str]:
    return [
        GAP.join(
            column.pad(text, column in bold) for column, text in zip(columns, line, strict=True)
        ).rstrip()
        for line in zip_longest(*cells, fillvalue="")
    ]


def _paragraph(text: str, width: int | None) -> str:
    text = escaping.terminal(text)
    return textwrap.fill(text, width, break_on_hyphens=False) if width else text

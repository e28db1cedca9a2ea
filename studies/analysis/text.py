"""A sheet as aligned text that fits a terminal.

Long names are folded first. Columns that still don't fit go on in further blocks, each led by the first,
and each without the rows for which it has no figure.
"""

import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from studies.analysis import escaping, wording
from studies.analysis.sheet import BOLD, Sheet

GAP = "  "
NARROWEST = 20
"""Words are not folded into a narrower column than this."""


def as_text(sheet: Sheet, width: int | None = None, styled: bool = False) -> str:
    columns = [_Column(sheet, index, fold_header=bool(width)) for index in range(len(sheet.header))]
    if width:
        _narrow(columns, width)
    parts = [_paragraph(sheet.title, width)]
    blocks = _blocks(columns, width)
    parts += [_block(block, sheet, width, styled, sparse=block is not blocks[0]) for block in blocks]
    parts.append("\n".join(_paragraph(note.replace(BOLD, "*: "), width) for note in sheet.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


class _Column:
    """A bold cell also gets a star, which outlives a pipe or a paste."""

    def __init__(self, sheet: Sheet, index: int, fold_header: bool) -> None:
        cells = [row[index] for row in sheet.rows]
        self.right = any(cell.number for cell in cells)
        self.bold = [cell.bold for cell in cells]
        ends = [("*" if cell.bold else " " * any(self.bold)) + cell.aside for cell in cells]
        # Digits stay in line beside a star or a remark.
        room = max(map(len, ends), default=0)
        self.name = escaping.terminal(sheet.header[index])
        self.texts = [
            escaping.terminal(cell.text) + end.ljust(room) for cell, end in zip(cells, ends, strict=True)
        ]
        header = [piece.rstrip() for piece in _pieces(self.name)] if fold_header else [self.name]
        self.width = max(map(_width, {*self.texts, *header, "-"}))

    def padded(self, text: str, indent: str = "") -> list[str]:
        """The text's lines, each as wide as the column."""
        if (spare := self.width - _width(text)) >= 0:
            return [" " * spare + text if self.right else text + " " * spare]
        return [self.padded(line)[0] for line in _fold(text, self.width, indent)]

    def cells(self, styled: bool) -> list[list[str]]:
        padded = {text: self.padded(text, indent=" ") for text in set(self.texts)}
        return [
            [f"\x1b[1m{line}\x1b[0m" for line in padded[text]] if styled and bold else padded[text]
            for text, bold in zip(self.texts, self.bold, strict=True)
        ]


def _width(text: str) -> int:
    return len(text) if text.replace("±", " ").isascii() else cell_len(text)


def _total(columns: Sequence[_Column]) -> int:
    return sum(column.width + len(GAP) for column in columns) - len(GAP)


def _narrow(columns: list[_Column], width: int) -> None:
    """Fold words where that brings all into one block; else just so that any two columns fit."""
    words = [column for column in columns if not column.right]
    spare = sum(max(column.width - NARROWEST, 0) for column in words)
    if _total(columns) - spare <= width:
        for _ in range(_total(columns) - width):
            max(words, key=lambda column: column.width).width -= 1
        return
    columns[0].width = min(columns[0].width, max(width * 11 // 20, NARROWEST))
    for column in columns[1:]:
        column.width = min(column.width, max(width - columns[0].width - len(GAP), NARROWEST))


def _pieces(text: str) -> list[str]:
    """The text, cut after each slash, comma, hyphen and word."""
    return re.findall(r".+?(?:[/, ]+[↑↓]?|(?<=[a-z])-(?=[a-z])|$)", text)


def _fold(text: str, width: int, indent: str = "") -> list[str]:
    lines = [""]
    for piece in _pieces(text):
        for part in chop_cells(piece.rstrip(), width - len(indent)):
            if cell_len(lines[-1] + part) > width:
                lines.append(indent)
            lines[-1] += part
        lines[-1] += piece[len(piece.rstrip()) :]
    return [line.rstrip() for line in lines]


def _blocks(columns: list[_Column], width: int | None) -> list[list[_Column]]:
    blocks = [columns[:2]]
    for column in columns[2:]:
        if width and _total([*blocks[-1], column]) > width:
            blocks.append([columns[0]])
        blocks[-1].append(column)
    return blocks


def _block(columns: list[_Column], sheet: Sheet, width: int | None, styled: bool, sparse: bool) -> str:
    headers = [column.padded(column.name) for column in columns]
    height = max(map(len, headers))
    headers = [
        [" " * c.width] * (height - len(lines)) + lines for c, lines in zip(columns, headers, strict=True)
    ]
    rule = GAP.join("-" * column.width for column in columns)
    out = [*_lines(columns, headers), rule]
    blank = [
        sparse and all(column.texts[row].rstrip() == wording.BLANK for column in columns[1:])
        for row in range(len(sheet.rows))
    ]
    for row, cells in enumerate(zip(*(column.cells(styled) for column in columns), strict=True)):
        if heading := sheet.groups.get(row):
            out += [""] * (row > 0) + [_paragraph(heading, width)]
        elif row in sheet.groups and not all(blank[:row]) and not all(blank[row:]):
            out.append(rule)
        if not blank[row]:
            out += _lines(columns, cells)
    return "\n".join(out)


def _lines(columns: list[_Column], cells: Sequence[list[str]]) -> list[str]:
    return [
        GAP.join([text or " " * column.width for column, text in zip(columns, line, strict=True)]).rstrip()
        for line in zip_longest(*cells)
    ]


def _paragraph(text: str, width: int | None) -> str:
    text = escaping.terminal(text)
    return textwrap.fill(text, width, break_on_hyphens=False) if width else text

"""A table laid out for people, and its looks in Markdown, LaTeX and HTML."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

from studies.analysis import escaping

BOLD = "Bold: "
"""Opens the note that says what bold cells mean."""
TICK = "✓"


class Cell(NamedTuple):
    text: str
    number: bool = False
    bold: bool = False
    remark: str = ""
    """Such as `2 failed`. It is never only in a note, which a paper might lose."""

    @property
    def aside(self) -> str:
        return f" ({self.remark})" if self.remark else ""


@dataclass(frozen=True)
class Sheet:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    notes: Sequence[str] = ()
    groups: Mapping[int, str] = field(default_factory=dict)
    """The rows that start a group, each with the group's heading, which may be empty."""
    maths: frozenset[str] = frozenset()
    """The `$...$` of labels, which LaTeX gets as they are."""

    @property
    def alignment(self) -> str:
        """For each column `l`, `r` or `c`."""
        columns = ([row[at] for row in self.rows] for at in range(len(self.header)))
        return "".join(
            "r" if any(cell.number for cell in cells) else "c" if Cell(TICK) in cells else "l"
            for cells in columns
        )


def as_markdown(sheet: Sheet) -> str:
    def cell(item: Cell) -> str:
        text = escaping.markdown(item.text)
        return (f"**{text}**" if item.bold else text) + escaping.markdown(item.aside)

    rows = [
        [escaping.markdown(name) for name in sheet.header],
        [{"l": ":---", "c": ":---:", "r": "---:"}[side] for side in sheet.alignment],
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
    remarks = list(dict.fromkeys(cell.remark for row in sheet.rows for cell in row if cell.remark))
    marks = {remark: f"$^{{\\mathrm{{{_letters(at)}}}}}$" for at, remark in enumerate(remarks)}

    def words(text: str) -> str:
        return escaping.latex(text, sheet.maths)

    def cell(item: Cell) -> str:
        text = _latex_number(item.text) if item.number else words(item.text)
        text = rf"\textbf{{{text}}}" if item.bold else text
        return text + (rf"\rlap{{{marks[item.remark]}}}" if item.remark else "")

    def across(text: str) -> str:
        return rf"\multicolumn{{{len(sheet.header)}}}{{l}}{{{text}}} \\"

    lines = [f"% {words(note)}" for note in (sheet.title, *sheet.notes) if note]
    lines.append(r"% Needs \usepackage{booktabs}")
    if any(TICK in text for text in (*sheet.header, *(cell.text for row in sheet.rows for cell in row))):
        lines.append(r"\providecommand{\checkmark}{$\surd$}%")
    lines += [rf"\begin{{tabular}}{{{sheet.alignment}}}", r"\toprule"]
    lines.append(" & ".join(map(words, sheet.header)) + r" \\")
    for index, row in enumerate(sheet.rows):
        if index == 0 or index in sheet.groups:
            lines.append(r"\midrule")
        if heading := sheet.groups.get(index):
            lines.append(across(rf"\emph{{{words(heading)}}}"))
        lines.append(" & ".join(map(cell, row)) + r" \\")
    lines.append(r"\bottomrule")
    lines += [across(rf"\footnotesize {mark}{words(remark)}") for remark, mark in marks.items()]
    return "\n".join([*lines, r"\end{tabular}"]) + "\n"


def _letters(number: int) -> str:
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("a") + number % 26)


def _latex_number(text: str) -> str:
    digits, power = re.fullmatch(r"(.*?)(?:(?<=[\d)])e\+?(-?\d+))?", text, re.DOTALL).groups()  # type: ignore[union-attr]
    tex = escaping.latex(digits.replace("-", "−")).replace(r" $\pm$ ", r"\,$\pm$\,")
    return tex + (rf"$\times 10^{{{int(power)}}}$" if power else "")


def as_html(sheet: Sheet, most: int = 1000) -> str:
    sides = [{"l": "", "c": ' class="tick"', "r": ' class="number"'}[side] for side in sheet.alignment]

    # On a narrow page, each cell shows its own heading.
    openings = [
        side + f' data-heading="{escape(sheet.header[at])}"' * bool(at) for at, side in enumerate(sides)
    ]

    def cell(at: int, item: Cell) -> str:
        text = escape(item.text) if at else f'<div class="name">{_breakable(item.text)}</div>'
        aside = f'<span class="remark">{escape(item.aside)}</span>' if item.remark else ""
        return f"<td{openings[at]}>{f'<b>{text}</b>' if item.bold else text}{aside}</td>"

    header = (
        f'<th scope="col"{side}>{_breakable(name)}</th>'
        for side, name in zip(sides, sheet.header, strict=True)
    )
    lines = [f'<p class="caption">{escape(sheet.title)}</p>', '<div class="scroll"><table>']
    lines.append(f"<thead><tr>{''.join(header)}</tr></thead><tbody>")
    for index, row in enumerate(sheet.rows[:most]):
        if index in sheet.groups:
            heading = f"<span>{escape(sheet.groups[index])}</span>" if sheet.groups[index] else ""
            lines.append(f'<tr class="group"><th colspan="{len(row)}">{heading}</th></tr>')
        lines.append(f"<tr>{''.join(cell(at, item) for at, item in enumerate(row))}</tr>")
    lines.append("</tbody></table></div>")
    cut = [f"The first {most:,} of {len(sheet.rows):,} rows."] if len(sheet.rows) > most else []
    return "\n".join([*lines, *map(html_note, [*cut, *sheet.notes])]) + "\n"


def html_note(text: str) -> str:
    return '<p class="note">' + re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)) + "</p>"


def _breakable(text: str) -> str:
    """A long name may break after a comma or a slash, and keeps its arrow."""
    return re.sub(" (?=[↑↓])", "\N{NO-BREAK SPACE}", re.sub("(?<=[,/])", "<wbr>", escape(text)))

"""Users' text, made plain for a terminal, a spreadsheet, Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Collection

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# Some spreadsheets split at semicolons or tabs whatever the delimiter is, so those start a cell too.
FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")
MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")

LATEX = {
    **{char: "\\" + char for char in "#$%&_{}"},
    # Braces keep these from forming ligatures, or from being read as options of the row break before them.
    **{char: "{" + char + "}" for char in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"\dag{}",
    "✓": r"\checkmark{}",
    "–": "--",
    "—": "---",
    "µ": r"$\mu$",
    "λ": r"$\lambda$",
    "Λ": r"$\Lambda$",
    **{char: f"$\\{unicodedata.name(char).split()[-1].lower()}$" for char in "αβγδεζηθικμνξπρστυφχψω"},
    **{char: f"$\\{unicodedata.name(char).split()[-1].title()}$" for char in "ΓΔΘΞΠΣΦΨΩ"},
    **{char: char for char in "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿčćěłńřšśžżźőűœ°"},
}


def terminal(text: str) -> str:
    """One line, with control characters spelled out."""
    return text if text.isprintable() else CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def spreadsheet(text: str) -> str:
    """With an apostrophe before whatever would be run as a formula."""
    return text if NUMBER.fullmatch(text) else FORMULA.sub(r"\1'", text)


def markdown(text: str) -> str:
    text = MARKDOWN.sub(r"\\\g<0>", terminal(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def around(maths: Collection[str], text: str, plain: Callable[[str], str]) -> str:
    """`plain` applied to all of the text but those spans."""
    spans = "|".join(map(re.escape, sorted(maths, key=len, reverse=True)))
    parts = re.split(f"({spans})", text) if spans else [text]
    return "".join(part if at % 2 else plain(part) for at, part in enumerate(parts))


def latex(text: str, maths: Collection[str] = ()) -> str:
    """Needs no package. A character that pdfLaTeX lacks is shown as its code point."""
    return around(maths, text, _latex)


def _latex(text: str) -> str:
    parts = re.split("(?<=-)(?=-)", terminal(text))
    return "{}".join(
        "".join(LATEX.get(char, char if char.isascii() else f"(U+{ord(char):04X})") for char in part)
        for part in parts
    )

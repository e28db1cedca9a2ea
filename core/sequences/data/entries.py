"""One sequence as a person or a file gives it: a name, terms with gaps, and perhaps labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from core.errors import InputError
from core.files import Row, line_error, quoted
from core.sequences.data.arrays import GRAMMAR_CLASSES, UNKNOWN, Sequences

MAX_DIGITS = 15
MAX_TERMS = 1_000_000
GAPS = ("?", "_")
LABELS = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "0": 0, "0.0": 0, "false": 0, "no": 0}
NO_LABEL = ("", "?", "na", "n/a", "nan")

PLAIN_TERMS = re.compile(r"(?:(?:-?[1-9][0-9]{0,14}|0),)*+")
# Tables often hold 5 as 5.0. Three zeros may be a thousand, and a leading zero the rest of 1,024.
TERM = re.compile(r"([+-]?) ?(0|[1-9][0-9]*)(?:\.00?)?")
SCIENTIFIC = re.compile(r"([+-]?[0-9])(?:\.([0-9]+))?[eE]\+?([0-9]{1,3})")
THOUSANDS = re.compile(r"(?<![0-9])[0-9]{1,3}(?:,[0-9]{3}){1,5}(?![0-9])")
NAME = re.compile(r"""(?:"([^"]*+)" *+|([^\W\d_][^,;\t:=]*+))[,;\t:=]|([^\W\d_]\S*)(?:\s|$)""")
A_NUMBER = re.compile(r"([Aa][0-9]{6})(?: *[,;:=\t]| |$)")
SPELLINGS = str.maketrans({"−": "-", "–": "-", "‐": "-", "…": "...", "\xa0": " ", "\u2009": " ", '"': ""})


@dataclass(frozen=True)
class Entry:
    name: str
    terms: tuple[int | None, ...]
    """None is a gap."""
    cut: bool = False
    """Whether a term of more than 15 digits ended it."""
    labels: dict[str, int] = field(default_factory=dict)
    """1 or 0 for the grammar classes that are known."""

    @property
    def unbroken(self) -> tuple[int, ...]:
        """The terms before the first gap."""
        end = self.terms.index(None) if None in self.terms else None
        return self.terms[:end]  # type: ignore[return-value]


def split_name(text: str) -> tuple[str, str]:
    """The name at the start of a line, if it has one, and the rest."""
    if found := A_NUMBER.match(text):
        return found[1], text[found.end() :]
    found = NAME.match(text)
    name = found[found.lastindex or 0].strip() if found else ""
    # In `fib 1, 1, 2` the first number may belong to the name or to the terms.
    if not found or not name[:1].isalpha() or re.search(r"\s-?[0-9]+ *[,;]$", found[0][-30:]):
        return "", text
    return name, text[found.end() :]


def is_plainly_named(text: str) -> bool:
    return bool(A_NUMBER.match(text) or re.search("[:=]", text))


def split_cells(text: str) -> list[str]:
    """A list's items, without its brackets, its closing dots and the empty cells at its end."""
    text = text.translate(SPELLINGS).lstrip("([{ ").rstrip(")]}.,;\t \n")
    for separator in ";\t,":
        if separator in text and not (separator == "\t" and ",\t" in text):
            return [cell.strip() for cell in text.split(separator)]
    return text.split()


def _written_out(cell: str) -> str:
    """`1.250e+02` as `125`. Not `1.25E+05`, which a spreadsheet may have rounded."""
    if found := SCIENTIFIC.fullmatch(cell):
        fraction, exponent = found[2] or "", int(found[3])
        if len(fraction) >= exponent and not fraction[exponent:].strip("0"):
            return found[1] + fraction[:exponent]
    return cell


def _not_a_term(text: str) -> InputError:
    return InputError(f"{quoted(text)} is not a whole number; write digits, ? for a gap, or : after a name")


def parse_cells(cells: Iterable[str]) -> tuple[tuple[int | None, ...], bool]:
    """The terms up to the first of more than 15 digits, and whether there was one. All are checked."""
    terms: list[int | None] = []
    cut = False
    for cell in cells:
        found = TERM.fullmatch(cell) or TERM.fullmatch(_written_out(cell))
        if not cell:
            raise InputError("a term is missing between two separators; write ? for a gap")
        if not found and cell not in GAPS:
            raise _not_a_term(cell)
        cut = cut or bool(found and len(found[2]) > MAX_DIGITS)
        if not cut:
            terms.append(int(found[1] + found[2]) if found else None)
    return tuple(terms), cut


def _thousands(text: str) -> str | None:
    """A term such as 1,024, in a list that has spaces after its other commas or quotes around this one."""
    found = THOUSANDS.search(text)
    spaced = ", " in text and not re.search(r",\S", THOUSANDS.sub("0", text))
    in_quotes = re.search(r'"-?[0-9]{1,3}(,[0-9]{3}){1,5}"', text)
    return found[0] if found and (spaced or in_quotes) else None


def parse_terms(text: str) -> tuple[tuple[int | None, ...], bool]:
    if sum(map(text.count, ",;\t")) > MAX_TERMS or text.count(" ") > 2 * MAX_TERMS:
        raise InputError(f"a sequence may have at most {MAX_TERMS:,} terms")
    plain = text.lstrip(" ").rstrip(", ")
    if PLAIN_TERMS.fullmatch(plain + ","):
        return tuple(map(int, plain.split(","))), False
    if thousands := _thousands(plain):
        raise InputError(f"the comma in {quoted(thousands)} may mark thousands; write terms as plain digits")
    cells = split_cells(text)
    if not cells:
        raise InputError("there are no terms")
    return parse_cells(cells)


def parse_sequence(text: str) -> Entry:
    """A typed list, such as `1, 4, 9, ?, 25, ...` or `[1 4 9]`."""
    name, rest = split_name(" ".join(text.strip().splitlines()))
    if name and not is_plainly_named(text.strip()):
        raise _not_a_term(name)
    return Entry(name, *parse_terms(rest.lstrip(", ")))


def parse_labels(row: Row, path: Path) -> dict[str, int]:
    labels = {}
    for name in GRAMMAR_CLASSES:
        cell = row.cells.get(name, "").lower()
        if cell in LABELS:
            labels[name] = LABELS[cell]
        elif cell not in NO_LABEL:
            problem = f"{name} is {quoted(row.cells[name])}; write 1, 0, or nothing if unknown"
            raise line_error(path, row.line, problem)
    return labels


def to_arrays(entries: Sequence[Entry]) -> Sequences:
    """The first 50 terms of each entry, or those before its first gap."""
    sequences = Sequences.from_lists([entry.unbroken for entry in entries])
    for column, name in enumerate(GRAMMAR_CLASSES):
        sequences.labels[:, column] = [entry.labels.get(name, UNKNOWN) for entry in entries]
    return sequences

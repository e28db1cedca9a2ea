"""The patterns of `read`: `{name}` is a number, `{}` is any text, and the rest is literal."""

import re
import string
from collections.abc import Callable, Sequence
from typing import Any

import parse

from core.errors import InputError
from studies.logs.dicts import NUMBER
from studies.logs.logbook import Value


def _type(expression: str, convert: Callable[[str], Any] = str) -> Callable[[str], Any]:
    return parse.with_pattern(expression, regex_group_count=0)(lambda text: convert(text))


TYPES = {
    "number": _type(
        rf"(?<!\d)(?<!\d\.)(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|{NUMBER})(?!\.?\d)",
        lambda text: float(text.replace(",", "")),
    ),
    "gap": _type(r"\s+"),
    "pad": _type(r"\s*"),
    "text": _type(r".*?"),
    # So that `loss {loss}` doesn't read `val_loss 0.3`.
    "edge": _type(r"(?<![\w/.])(?<!\w-)"),
}
MAX_LINE = 10_000
WORD_BEFORE = re.compile(r"([A-Za-z]+) ?$")


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        self._words_before: set[str] = set()
        try:
            parts = list(string.Formatter().parse(text.strip()))
        except ValueError:
            raise InputError(f"read: {text!r} has a lone brace; write {{{{ for a literal one") from None
        self.names = [name for _, name, _, _ in parts if name]
        if not self.names or len(set(self.names)) < len(self.names) or any(part[2] for part in parts):
            raise InputError(f"read: {text!r} should name each of its numbers once, as in 'loss {{loss}}'")
        self.anchor = max((word for literal, *_ in parts for word in literal.split()), key=len, default="")
        """What every line that it reads must hold."""
        pieces = ["{start:edge}" if re.match(r"[\w{]", text.strip()) else "{start:pad}"]
        for literal, name, _, _ in parts:
            words = re.split(r"\s+", literal.replace("{", "{{").replace("}", "}}"))
            pieces.append("{:gap}".join(words))
            if name:
                pieces.append(f"{'{:pad}' if words[-1] else ''}{{n{self.names.index(name)}:number}}")
            elif name is not None:
                pieces.append("{:text}")
        self._parser = parse.compile("".join(pieces), extra_types=TYPES, case_sensitive=True)

    def values(self, line: str) -> dict[str, Value] | None:
        line = line[-MAX_LINE:]
        if self.anchor not in line or (found := self._parser.search(line)) is None:
            return None
        if len(self._words_before) < 2 and (
            word := WORD_BEFORE.search(line[: found.spans["start"][0]][-40:])
        ):
            self._words_before.add(word[1])
        return {name: found[f"n{number}"] for number, name in enumerate(self.names)}

    @property
    def doubt(self) -> str | None:
        """It may have made one curve of unlike lines, such as `train loss` and `val loss`."""
        if len(self._words_before) < 2:
            return None
        first, second = sorted(self._words_before)
        return f"read: {self.text!r} fits both after {first!r} and after {second!r}; begin it with one"


def compiled(texts: Sequence[str]) -> list[Pattern]:
    return [Pattern(text) for text in texts]

"""Proposes `read` patterns that fit a run's output."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from studies.logs.dicts import NUMBER, SOUNDS_LIKE_A_RESULT
from studies.logs.logbook import COUNTERS
from studies.logs.output import as_lines
from studies.logs.patterns import Pattern

MAX_PROPOSALS = 4
MAX_LINE = 300
ANY_NUMBER = re.compile(rf"(?<![\w.])(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|{NUMBER})")
LOG_PREFIX = re.compile(r"^(\[[^\]]*\]\s*){2,}-?\s*|^\d{4}-\d\d-\d\d[ T][\d:,.]+[\s|:-]*")
LABEL = re.compile(r"([A-Za-z][\w/@-]*(?: [A-Za-z][\w/@-]*){0,2})[\s:=\[(]*$")
FILLERS = {"the", "of", "is", "was", "on", "at", "a", "with", "and", "final", "average", "avg"}


def proposal(output: str) -> str | None:
    """The line to add to the study file."""
    patterns: dict[str, str] = {}
    """Each with the last line that it came from."""
    counts: Counter[str] = Counter()
    for line in as_lines(output).split("\n"):
        if len(line) < MAX_LINE and "%|" not in line and (text := _pattern_for(line)):
            patterns[text] = line
            counts[text] += 1
    fitting = [text for text, line in patterns.items() if Pattern(text).values(line)]
    likely = [text for text in fitting if SOUNDS_LIKE_A_RESULT.search(text)] or fitting[-1:]
    chosen = sorted(likely, key=lambda text: -counts[text])[:MAX_PROPOSALS]
    return f"read: {json.dumps(chosen, ensure_ascii=False)}" if chosen else None


def _pattern_for(line: str) -> str | None:
    line = " ".join(LOG_PREFIX.sub("", line).split())
    pieces: list[str] = []
    names, end = [], 0
    for literal, number in _numbers_with_text_before(line):
        name = _name_for(literal)
        if not pieces and not name and re.fullmatch(r"\[?", literal) and number.isdigit():
            name = "step"
        name = "" if name in names else name
        pieces.append(literal.replace("{", "{{").replace("}", "}}") + f"{{{name}}}")
        if name:
            names.append(name)
            end = len(pieces)
    return "".join(pieces[:end]) if set(names) - set(COUNTERS) else None


def _numbers_with_text_before(line: str) -> Iterator[tuple[str, str]]:
    position = 0
    for number in ANY_NUMBER.finditer(line):
        yield line[position : number.start()], number[0]
        position = number.end()


def _name_for(literal: str) -> str:
    # Letters right behind the last number are its unit.
    label = LABEL.search(re.sub(r"^(ms|s|M|k)\b", "", literal))
    words = [word for word in label[1].lower().split() if word not in FILLERS] if label else []
    return words[-1] if words and words[-1] in COUNTERS else "_".join(words[-2:]).replace("-", "_")

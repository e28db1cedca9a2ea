"""Turns a run's output into entries, piece by piece, in memory that doesn't grow with it.

How the output is cut into pieces changes nothing, so stored output reads as it did while the run went on.
"""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from studies.logs import dicts
from studies.logs.logbook import Kind, LogEntry, LogSource, entry_of
from studies.logs.patterns import Pattern

CHECKPOINT = "checkpoint"
"""A printed dict asks for one with this key."""
RESUMED = b"\n[The run goes on from a checkpoint.]\n"
COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
LAST_BYTES = 1 << 13
MAX_HELD = 1 << 20
"""Characters of one line, or of one dict."""
READ_IN_FULL = 20_000
RESOLUTION = 2_000
"""After `READ_IN_FULL` lines with metrics, a curve's points are at most this part of its length apart."""
DIGITS = b"0123456789.+-e "


def as_lines(text: str) -> str:
    """A progress bar's redrawing counts as a new line."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return COLOURS.sub("", text) if "\x1b" in text else text


def last_lines(output: Path) -> str:
    with output.open("rb") as stream:
        stream.seek(max(0, output.stat().st_size - LAST_BYTES))
        return stream.read().decode(errors="replace")


class Thinner:
    """Of a flood of lines, lets through the last of each shape in each group."""

    def __init__(self) -> None:
        self._seen = 0
        self._group: list[str] = []

    def take(self, lines: list[str], is_last: bool) -> Iterator[str]:
        start = min(len(lines), max(0, READ_IN_FULL - self._seen))
        self._seen += start
        yield from lines[:start]
        lines, start = self._group + lines[start:], 0
        while start < len(lines):
            size = self._seen // RESOLUTION
            if start + size > len(lines) and not is_last:
                break
            group = lines[start : start + size]
            shapes = "\0".join(group).encode().translate(None, DIGITS).split(b"\0")
            lasts = dict(zip(shapes, range(len(group)), strict=False))
            yield from (group[place] for place in sorted(lasts.values()))
            start += size
            self._seen += size
        self._group = lines[start:]


class OutputReader:
    def __init__(self, patterns: Sequence[Pattern], settings: Mapping[str, Any] | None) -> None:
        """Dicts are read only where the run's `settings` are given, by the last part of their keys."""
        self._patterns, self._settings = patterns, settings
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._open_line = self._open_dict = ""
        self._has_read = False
        self._anchors = re.compile("|".join(re.escape(pattern.anchor) for pattern in patterns))
        self._dicts, self._lines = Thinner(), Thinner()

    def feed(self, data: bytes, is_last: bool = False) -> Iterator[LogEntry]:
        text = self._open_line + self._decoder.decode(data, is_last).replace("\0", "")
        # A last carriage return may be half of a line's end.
        end = len(text) if is_last else max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
        text, self._open_line = as_lines(text[:end]), text[end:][-MAX_HELD:]
        if self._settings is not None:
            yield from self._read_dicts(self._open_dict + text, is_last, self._settings)
        if self._patterns:
            yield from self._read_patterns(text, is_last)

    def _read_dicts(self, text: str, is_last: bool, settings: Mapping[str, Any]) -> Iterator[LogEntry]:
        passages = dicts.PASSAGE.findall(text) if "{" in text else []
        self._open_dict = ""
        if not is_last and text.rstrip().endswith("{") and not _ends_with(text, passages):
            self._open_dict = text[text.rindex("{") :][:MAX_HELD]
        elif not is_last and _ends_with(text, passages) and not _is_closed(passages[-1]):
            self._open_dict = passages.pop() + "\n" if len(passages[-1]) < MAX_HELD else ""
        for passage in self._dicts.take(passages, is_last):
            for found in dicts.dicts_in(passage):
                # A script's own options come before any metric. A library may print a model's at any time.
                if not dicts.is_settings(passage, found, {} if self._has_read else settings):
                    self._has_read = True
                    yield entry_of(LogSource(Kind.DICTS), dicts.numbers_of(found))

    def _read_patterns(self, text: str, is_last: bool) -> Iterator[LogEntry]:
        may_match = any(pattern.anchor in text for pattern in self._patterns)
        lines = list(filter(self._anchors.search, filter(None, text.split("\n")))) if may_match else []
        for line in self._lines.take(lines, is_last):
            for pattern in self._patterns:
                if values := pattern.values(line):
                    yield entry_of(LogSource(Kind.PATTERNS), values)


def _ends_with(text: str, passages: list[str]) -> bool:
    return bool(passages) and text.endswith(passages[-1] + "\n")


def _is_closed(passage: str) -> bool:
    """No later line can belong to it."""
    last_line = passage.rpartition("\n")[2]
    return last_line.startswith("}") or (last_line == passage and passage.endswith("}"))

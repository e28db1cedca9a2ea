"""What tables and figures call arms, metrics and settings. Only in a label is `$...$` maths."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from studies.analysis.sheet import Sheet
from studies.store.directions import declared_for
from studies.store.manifest import Manifest

MATHS = re.compile(r"(?<![\\$])\$(?![\s$])(?:\\.|[^$\\%#&\n])+?(?<!\s)\$(?!\d)")
"""As Pandoc finds it, so that `$5 or $6` is text."""


class Labels:
    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = labels
        names = "|".join(map(re.escape, sorted(filter(None, labels), key=len, reverse=True)))
        self._names = re.compile(rf"(?<![^\s,=(+])({names})(?![^\s,=:)+])") if names else None
        spans = (span for label in labels.values() for span in MATHS.findall(label))
        self.maths = frozenset(span for span in spans if _is_balanced(span))

    def __call__(self, text: str) -> str:
        """A name, or a phrase of names such as `lr=0.1,without-aux`, with each that has a label replaced."""
        return self._names.sub(lambda match: self._labels[match[0]], text) if self._names else text

    def applied(self, sheet: Sheet) -> Sheet:
        """To a sheet whose rows and groups go by names."""
        if not self._labels:
            return sheet
        rows = [[first._replace(text=self(first.text)), *rest] for first, *rest in sheet.rows]
        groups = {at: self(heading) for at, heading in sheet.groups.items()}
        return replace(sheet, rows=rows, groups=groups, maths=self.maths)


def _is_balanced(span: str) -> bool:
    depth = 0
    for brace in re.findall(r"\\.|[{}]", span):
        if (depth := depth + (brace == "{") - (brace == "}")) < 0:
            return False
    return depth == 0


def format_of(manifest: Manifest, metric: str) -> str | None:
    return declared_for(metric, manifest.formats)


def brief(names: Sequence[str]) -> dict[str, str]:
    """Arms' names without the parts that all share, and with as little of each dotted key as is clear."""
    parts = {name: re.split(r",(?![^\[\]{}]*[\]}])", name) for name in names}
    shared = set.intersection(*map(set, parts.values())) if len(names) > 1 else set()
    keys = {part.partition("=")[0] for own in parts.values() for part in own if "=" in part}
    ends = [key.rpartition(".")[2] for key in keys]

    def shortened(part: str) -> str:
        key, equals, value = part.partition("=")
        end = key.rpartition(".")[2]
        return f"{end}={value}" if equals and ends.count(end) == 1 else part

    short = {
        name: ",".join(shortened(p) for p in own if p not in shared) or name for name, own in parts.items()
    }
    return short if len(set(short.values())) == len(short) else {name: name for name in names}

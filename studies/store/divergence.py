"""A run that diverges has an outcome: it would diverge again, so it isn't tried again as a failure is.

It is stored as failed, since it has no result and nothing can build on it, with an error that begins with
`DIVERGED`.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from studies.store.naming import shorter_names

DIVERGED = "diverged: "
EXCEPTIONS = ("DivergedError", "FloatingPointError")
"""By which a training loop says so itself."""


def has_diverged(error: str | None) -> bool:
    return error is not None and error.startswith(DIVERGED)


def marked(error: str) -> str:
    """A run's error, marked where its exception stands for divergence."""
    return DIVERGED + error if error.partition(":")[0] in EXCEPTIONS else error


def decides(name: str, decisive: Sequence[str]) -> bool:
    """Whether a run is of no use without a number for this metric, given those that the study is about."""
    patterns = [
        part for metric in decisive for part in shorter_names(metric) if part.strip("*") or part in decisive
    ]
    return not patterns or any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)

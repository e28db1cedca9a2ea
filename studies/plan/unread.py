"""Varied settings that the user's code seems not to read, found before anything runs.

The code gets a plain dict, so which keys it reads can't be observed, and its text can only give a guess.
Results that turn out equal are the proof: see `analysis.diagnosis`.
"""

import logging
import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from core.errors import InputError
from studies.plan.guessing import PROGRAMS, STUDY_KEY, code_files
from studies.spec import keys
from studies.spec.model import StudySpec

log = logging.getLogger(__name__)

NEAR = 0.75
PASSES_ON = re.compile(
    r"[(,]\s*\*\*|\.items\(\)|\.update\(|(?<!def )\b\w+\(\s*(config|cfg|params|hparams)\s*[,)]"
)
"""Ways to hand settings to a library without naming them."""


def check_read(spec: StudySpec, varied: Collection[str], folder: Path) -> None:
    """Refuses a key that looks like a misspelling, and warns of one that no file names."""
    if not varied:
        return
    files = {file: _text(file) for file in code_files(folder)}
    texts = {
        file: text for file, text in files.items() if file.suffix in PROGRAMS or not STUDY_KEY.search(text)
    }
    entries = [spec.workload, *(stage.workload for stage in spec.stages)]
    commands = [str(word) for entry in entries if isinstance(entry, list) for word in entry]
    everything = "\n".join([*texts.values(), *commands]).replace("-", "_")
    known = [key for key in keys.flattened(spec.config) if key not in varied]
    unnamed = [key for key in sorted(varied) if not _is_named(key, everything)]
    for key in (key for key in unnamed if keys.lookup(spec.config, key) is keys.MISSING):
        parent, _, name = key.rpartition(".")
        siblings = {other.rpartition(".")[2]: other for other in known if other.rpartition(".")[0] == parent}
        for near in get_close_matches(name, siblings, 1, NEAR):
            raise InputError(
                f"the study varies {key!r}, which neither `config` nor your code names; did you mean"
                f" {siblings[near]!r}? If not, add it to `config`"
            )
    is_here = all(isinstance(e, str) and folder / e.rpartition(":")[0] in texts for e in entries if e)
    if unnamed and is_here and not any(PASSES_ON.search(t) for f, t in texts.items() if f.suffix == ".py"):
        log.warning("The study varies %s, which your code doesn't name. Is it read?", ", ".join(unnamed))


def _is_named(key: str, text: str) -> bool:
    name = re.escape(key.rpartition(".")[2].replace("-", "_"))
    return bool(re.search(rf"(?<![^\W_]){name}(?![^\W_])", text))


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""

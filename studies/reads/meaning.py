"""Code and settings without their comments and layout."""

import ast
import json
import tomllib
import warnings
from collections.abc import Callable

MAX_CODE_BYTES = 2**20
"""A larger file is data, whatever its name."""


def _python(content: bytes) -> str:
    # Docstrings stay, since a program can read them: docopt takes its defaults from one.
    with warnings.catch_warnings(action="ignore"):
        return ast.unparse(ast.parse(content))


def _yaml(content: bytes) -> str:
    from ruamel.yaml import YAML, YAMLError

    # Events, not values, since libraries differ on what `1e-3` or `no` means unless it is quoted.
    try:
        events = list(YAML(typ="safe", pure=True).parse(content))
    except YAMLError as error:
        raise ValueError from error
    parts = [
        [type(event).__name__, bool(getattr(event, "style", None))]
        + [getattr(event, field, None) for field in ("anchor", "tag", "value")]
        for event in events
    ]
    # Hydra's `# @package` lines are comments that count.
    headers = [line.split() for line in content.splitlines() if line.lstrip(b"# ").startswith(b"@")]
    return repr([parts, headers])


def _shell(content: bytes) -> str:
    kept: list[str] = []
    may_be_text = False
    for line in content.decode().split("\n"):
        is_comment = line.lstrip().startswith("#") and not line.startswith("#!")
        if may_be_text or (kept and kept[-1].endswith("\\")) or (line.strip() and not is_comment):
            kept.append(line)
            # From a here-document or an open quotation on, a line may only look like a comment.
            may_be_text |= bool("<<" in line or line.count('"') % 2 or line.count("'") % 2)
    return "\n".join(kept)


READERS: dict[str, Callable[[bytes], str]] = {
    "py": _python,
    "yaml": _yaml,
    "yml": _yaml,
    "json": lambda content: repr(json.loads(content, object_pairs_hook=tuple)),
    "toml": lambda content: repr(tomllib.loads(content.decode())),
    "sh": _shell,
    "bash": _shell,
}


def is_code(name: str, size: int) -> bool:
    return size <= MAX_CODE_BYTES and name.rpartition(".")[2] in READERS


def meaning(name: str, content: bytes) -> bytes:
    """What doesn't parse counts byte for byte."""
    try:
        return READERS[name.rpartition(".")[2]](content).encode(errors="backslashreplace")
    except (ValueError, SyntaxError, RecursionError):
        return content

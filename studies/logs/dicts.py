"""JSON objects and Python dicts in a run's output, anywhere in a line or over several."""

import ast
import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from studies.logs.logbook import COUNTERS, Value
from studies.spec.keys import MISSING

PASSAGE = re.compile(r"""\{\s*+["'][^\n]*+(?:(?<!\})(?:\n[ \t"'\]][^\n]*+)*+(?:\n\}[^\n]*+)?)?""")
"""From where a dict begins to the end of its line, or of the indented lines below."""
BEGINNING = re.compile(r"""\{\s*["']""")
BRACE_OR_TEXT = re.compile(r"""[{}]|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'""")
OBJECT = re.compile(r"(?<=[=\s])<[^<>]*>")
"""As in `grad_fn=<MeanBackward0>`."""
NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)\b)"
SOUNDS_LIKE_A_RESULT = re.compile(
    r"loss|acc|err|score|reward|return|f1|auc|precision|recall|ppl|perplex|bleu|rouge|mse|mae|r2",
    re.IGNORECASE,
)
WORDS_OF_SETTINGS = 3

_decode = json.JSONDecoder().raw_decode


def dicts_in(passage: str) -> Iterator[dict[Any, Any]]:
    position = 0
    while beginning := BEGINNING.search(passage, position):
        found, position = _dict_at(passage, beginning.start())
        if found:
            yield found


def _dict_at(text: str, start: int) -> tuple[dict[Any, Any] | None, int]:
    """And where it ends."""
    with contextlib.suppress(ValueError, RecursionError):
        return _decode(text, start)
    depth = 0
    for token in BRACE_OR_TEXT.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return _python_dict(text[start : token.end()]), token.end()
    return None, len(text)


def _python_dict(text: str) -> dict[Any, Any] | None:
    try:
        found = _literal(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if not isinstance(found, dict):
        return None
    # Hugging Face's Trainer prints its numbers as text.
    texts = {key: value for key, value in found.items() if isinstance(value, str)}
    if all(re.fullmatch(NUMBER, value) for value in texts.values()):
        return found | {key: float(value) for key, value in texts.items()}
    return found


def _literal(text: str) -> Any:
    if '"' not in text and "\\" not in text:
        with contextlib.suppress(ValueError):
            return json.loads(text.replace("'", '"'))  # Most are this simple, and it is five times as quick.
    return _plain(ast.parse(OBJECT.sub("...", text), mode="eval").body)


def _plain(node: ast.expr) -> Any:
    """Nothing is evaluated. Gives `...` for what is neither a dict nor a single value."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {key.value: _plain(value) for key, value in pairs if isinstance(key, ast.Constant)}
        case ast.Name(word) if re.fullmatch(NUMBER, word):
            return float(word)
        case ast.UnaryOp(ast.USub(), operand) if isinstance(number := _plain(operand), int | float):
            return -number
        case ast.Call(args=[ast.List([only]) | only, *_]) if isinstance(number := _plain(only), int | float):
            # tensor(0.5), np.float64(0.5), array([0.5])
            return number if re.search("tensor|array|float|int", ast.unparse(node.func).lower()) else ...
    return ...


def numbers_of(found: Mapping[Any, Any], prefix: str = "") -> dict[str, Value]:
    """And its nulls. Nested names are joined with `/`."""
    flat: dict[str, Value] = {}
    for key, value in found.items():
        name = f"{prefix}{key}" if prefix or not isinstance(key, str) or not key.isascii() else key
        if isinstance(value, dict):
            flat |= numbers_of(value, f"{name}/")
        elif name == "step" and isinstance(value, str) and value.isdecimal():
            flat[name] = float(value)
        elif value is None or isinstance(value, int | float):
            with contextlib.suppress(OverflowError):
                flat[name.encode(errors="replace").decode()] = value if value is None else float(value)
    return flat


def is_settings(passage: str, found: Mapping[Any, Any], settings: Mapping[str, Any]) -> bool:
    """Scripts print their options too: with some of the run's own or several words, and no score."""
    if "step" in found or (passage.startswith('{"') and "\n" not in passage):
        return False
    repeats = any(settings.get(str(key).replace("-", "_"), MISSING) == value for key, value in found.items())
    if not repeats and sum(isinstance(value, str) for value in found.values()) < WORDS_OF_SETTINGS:
        return False
    return not any(
        name in COUNTERS or (SOUNDS_LIKE_A_RESULT.search(name) and isinstance(value, float))
        for name, value in _leaves(found)
        if name.replace("-", "_") not in settings
    )


def _leaves(found: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in found.items():
        yield from _leaves(value) if isinstance(value, dict) else [(str(key), value)]

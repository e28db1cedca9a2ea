"""YAML 1.2 as plain JSON values, within limits."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from core.errors import InputError

MOST_BYTES = 2**20
MOST_VALUES = 500_000
VALUE_CHARACTERS = 64
"""A longer text counts as several values, or aliases of one could expand to gigabytes."""
LOOKS_LIKE = {"yes": "true", "on": "true", "no": "false", "off": "false", "None": "null"}
"""Texts in YAML 1.2, and so all true to the code that gets them."""


class _JsonConstructor(SafeConstructor):
    """A date stays the text that it was written as."""


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class _QuotingRepresenter(SafeRepresenter):
    def represent_str(self, data: str) -> ScalarNode:
        is_doubtful = _looks_like(data) or _is_cut_tuple(data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, style='"' if is_doubtful else None)


_QuotingRepresenter.add_representer(str, _QuotingRepresenter.represent_str)


def parse(
    text: str, source: object, is_setting: Callable[[tuple[str, ...]], bool] = lambda path: False
) -> Any:
    """`is_setting` tells by its keys whether a value goes to the user's code, where no one checks it."""
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _JsonConstructor
    try:
        root = reader.compose(text)
        if root is None:
            return None
        if _size(root, {}) > MOST_VALUES:
            raise InputError(f"{source} expands to more than the limit of {MOST_VALUES:,} values")
        for path, node in _bare_scalars(root, ()):
            if (doubt := _doubt(node.value)) and is_setting(path):
                raise InputError(f"{source}, line {node.start_mark.line + 1}: {doubt}")
        return _with_text_keys(reader.constructor.construct_document(root))
    except RecursionError:
        raise InputError(f"{source} is nested too deeply, or an alias in it contains itself") from None
    except InputError:
        raise
    # The reader raises the built-in ones for a value that doesn't fit its tag, or an unknown version.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or "can't be read as YAML: " + str(error).partition("\n")[0]
        raise InputError(f"{source}{line}: {problem.removeprefix('but ')}") from None


def dump(value: Any) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.Representer = _QuotingRepresenter
    writer.representer.sort_base_mapping_type_on_output = False
    writer.representer.ignore_aliases = lambda data: True
    writer.dump(value, text)
    return text.getvalue()


def _bare_scalars(node: Node, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Node]]:
    if isinstance(node, MappingNode):
        for key, value in node.value:
            yield from _bare_scalars(value, (*path, str(key.value)))
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _bare_scalars(item, path)
    elif isinstance(node, ScalarNode) and node.style is None:
        yield path, node


def _looks_like(text: str) -> str | None:
    return LOOKS_LIKE.get(text) or LOOKS_LIKE.get(text.lower())


def _is_cut_tuple(text: str) -> bool:
    """Between brackets or braces, a tuple's first comma ends it."""
    return text.startswith("(") and text.count("(") > text.count(")")


def _doubt(text: str) -> str | None:
    if meant := _looks_like(text):
        return f'{text} would be a text; write {meant}, or "{text}" in quotes if you mean the text'
    return "YAML has no tuples; write a list, as [8, 8], or put it in quotes" if _is_cut_tuple(text) else None


def _size(node: Node, known: dict[int, int]) -> int:
    """How many values a node stands for once its aliases are expanded, without expanding them."""
    if id(node) not in known:
        if isinstance(node, MappingNode):
            within = sum(_size(child, known) for pair in node.value for child in pair)
        elif isinstance(node, SequenceNode):
            within = sum(_size(child, known) for child in node.value)
        else:
            within = len(node.value) // VALUE_CHARACTERS
        known[id(node)] = 1 + within
    return known[id(node)]


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list) else value

"""YAML 1.2 as plain JSON values, within limits."""

import io
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from core.errors import InputError

MOST_BYTES = 2**20
MOST_VALUES = 500_000


class _JsonConstructor(SafeConstructor):
    """A date stays the text that it was written as."""


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse(text: str, source: object) -> Any:
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _JsonConstructor
    try:
        root = reader.compose(text)
        if root is None:
            return None
        if _size(root, {}) > MOST_VALUES:
            raise InputError(f"{source} expands to more than the limit of {MOST_VALUES:,} values")
        return _with_text_keys(reader.constructor.construct_document(root))
    except RecursionError:
        raise InputError(f"{source} is nested too deeply, or an alias in it contains itself") from None
    except (YAMLError, ValueError, TypeError) as error:
        if isinstance(error, InputError):
            raise
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{source}{line}: {getattr(error, 'problem', None) or error}") from None


def dump(value: Any) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.representer.sort_base_mapping_type_on_output = False
    writer.representer.ignore_aliases = lambda data: True
    writer.dump(value, text)
    return text.getvalue()


def _size(node: Node, known: dict[int, int]) -> int:
    """How many values a node stands for once its aliases are expanded, without expanding them."""
    if id(node) not in known:
        children = []
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        elif isinstance(node, SequenceNode):
            children = node.value
        known[id(node)] = 1 + sum(_size(child, known) for child in children)
    return known[id(node)]


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list) else value

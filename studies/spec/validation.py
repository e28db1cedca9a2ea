"""Turns pydantic's findings into one short message."""

import typing
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from core.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], data: Any, within: Sequence[str] = ()) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key explains a missing one; and of a union's failures, the deepest is what was meant.
        problem = min(
            error.errors(),
            key=lambda found: (
                found["type"] != "extra_forbidden",
                -len(_keys(data, found["loc"])),
                found["type"].endswith("_type"),
            ),
        )
        keys = _keys(data, problem["loc"])
        place = ".".join([*within, *keys])
        if problem["type"] == "extra_forbidden":
            raise InputError(
                f"unknown key {place!r}; {nearest(keys[-1], _fields(model, keys[:-1]))}"
            ) from None
        if problem["type"] == "missing":
            raise InputError(
                f"the key {'.'.join([*within, *keys, str(problem['loc'][-1])])!r} is missing"
            ) from None
        if problem["type"] == "too_short" and not problem["input"]:
            raise InputError(f"{place} is empty") from None
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        found = "" if problem["type"] == "value_error" else f", not {problem['input']!r:.60}"
        raise InputError(f"{place}: {message}{found}".removeprefix(": ")) from None


def nearest(word: str, valid: Sequence[str]) -> str:
    if close := get_close_matches(word, valid, 1):
        return f"did you mean {close[0]!r}?"
    return "choose from: " + ", ".join(valid[:30])


def _keys(data: Any, location: Sequence[str | int]) -> list[str]:
    """The part of a location that is in the data, without the names of a union's members."""
    keys = []
    for key in location:
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and isinstance(key, int)):
            keys.append(str(key))
            data = data[key]  # type: ignore[index]
    return keys


def _fields(model: type[BaseModel], keys: Sequence[str]) -> list[str]:
    for key in keys:
        if key in model.model_fields:
            model = next(_models_in(model.model_fields[key].annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)

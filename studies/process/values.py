"""Metrics as people hand them over, as plain numbers."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

VALUE = "value"
"""What an Optuna objective's number is called."""

Values = dict[str, float | str]
"""A text stands for a value that isn't one number, and shows its beginning."""


def as_values(values: Mapping[Any, Any], prefix: str = "") -> Values:
    """Nested names are joined with `/`."""
    flat: Values = {}
    for key, value in values.items():
        name = f"{prefix}{key}".encode(errors="replace").decode()
        if isinstance(value, Mapping):
            flat |= as_values(value, f"{name}/")
        else:
            number = _number(value)
            flat[name] = f"{value!r:.60}" if number is None else number
    return flat


def as_numbers(values: Mapping[Any, Any]) -> dict[str, float]:
    return {name: value for name, value in as_values(values).items() if isinstance(value, float)}


def _number(value: Any) -> float | None:
    try:
        # NumPy, PyTorch and JAX all unwrap a single element with `item`.
        value = value.item() if hasattr(value, "item") else value
        return float(value) if isinstance(value, Real) else None
    except (ValueError, RuntimeError, TypeError, OverflowError):
        return None

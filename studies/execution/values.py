"""Metrics as people hand them over, as plain numbers."""

from collections.abc import Mapping
from numbers import Real
from typing import Any


def as_numbers(values: Mapping[Any, Any], strict: bool = True, prefix: str = "") -> dict[str, float]:
    """Nested names are joined with `/`. Unless `strict`, whatever isn't one number is left out."""
    numbers: dict[str, float] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            numbers |= as_numbers(value, strict, f"{name}/")
        elif (number := _number(value)) is not None:
            numbers[name] = number
        elif strict:
            raise TypeError(f"the metric {name!r} should be one number, not {value!r:.60}")
    return numbers


def _number(value: Any) -> float | None:
    try:
        # NumPy, PyTorch and JAX all unwrap a single element with `item`.
        value = value.item() if hasattr(value, "item") else value
    except (ValueError, RuntimeError, TypeError):
        return None
    return float(value) if isinstance(value, Real) else None

"""Numbers and names as tables and sentences show them."""

import json
import math
from collections.abc import Sequence

from core.workload import Direction

BLANK = "–"
BETTER = {"min": "lower", "max": "higher"}
ARROWS = {"min": " ↓", "max": " ↑", None: ""}


def figure(value: float | None, margin: float | None = None, signed: bool = False) -> str:
    """A value, to the second digit of its margin. Without a margin, to four digits."""
    if value is None:
        return BLANK
    sign = "+" if signed and (value or margin) else ""
    if not margin:
        return f"{value:{sign}z.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:{sign}z.4g}"
    last = math.floor(math.log10(margin * 1.005)) - 1
    scale = math.floor(math.log10(max(abs(value), margin)))
    if -5 < scale < 7:
        value, margin = (round(value, -last), round(margin, -last)) if last > 0 else (value, margin)
        return f"{value:{sign}z.{max(-last, 0)}f} ± {margin:.{max(-last, 0)}f}"
    digits = max(scale - last, 0)
    return f"({value / 10**scale:{sign}z.{digits}f} ± {margin / 10**scale:.{digits}f})e{scale}"


def level(value: object) -> str:
    """A setting's value, exactly."""
    return value if isinstance(value, str) else json.dumps(value)


def setting(value: object) -> str:
    """A setting's value, briefly."""
    return figure(value) if isinstance(value, float) else level(value)


def margin_of(row: dict) -> float | None:
    return None if row["ci_high"] is None else (row["ci_high"] - row["ci_low"]) / 2


def p_value(p: float | None) -> str:
    if p is None:
        return BLANK
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def with_arrow(metric: str, direction: Direction | None) -> str:
    return metric + ARROWS[direction]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[str], most: int = 6) -> str:
    parts = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def absences(row: dict) -> str:
    """Such as `1 failed, 2 missing`."""
    return ", ".join([f"{row[key]} {key}" for key in ("diverged", "failed", "missing") if row[key]])

"""What the last values of a run that ended without a fault make of it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from studies.logs.output import as_lines
from studies.logs.proposals import proposal
from studies.store import divergence
from studies.store.records import UNREPORTED

LAST_LINES = 8


class Judgement(NamedTuple):
    numbers: dict[str, float]
    not_finite: list[str]
    error: str | None

    @property
    def fields(self) -> dict[str, Any]:
        """Of its record."""
        if self.error is None:
            return {"status": "done", "metrics": self.numbers}
        return {
            "status": "failed",
            "error": self.error,
            "values": self.numbers,
            "not_finite": self.not_finite,
        }


def judge(values: Mapping[str, float | str], decisive: Sequence[str], output: str | None) -> Judgement:
    """`output` is the end of what it printed, where it must have reported something."""
    numbers = {name: value for name, value in values.items() if not isinstance(value, str)}
    not_finite = [name for name, value in numbers.items() if not math.isfinite(value)]
    error = _bad_value(values, decisive)
    if not values and output is not None:
        error = f"{UNREPORTED}\n{advice(output)}"
    return Judgement(
        {name: value for name, value in numbers.items() if name not in not_finite}, not_finite, error
    )


def _bad_value(values: Mapping[str, float | str], decisive: Sequence[str]) -> str | None:
    for name, value in values.items():
        if not divergence.decides(name, decisive):
            continue
        if isinstance(value, str):
            if decisive or all(isinstance(other, str) for other in values.values()):
                return f"the metric {name!r} should be one number, not {value}"
        elif not math.isfinite(value):
            return f"{divergence.DIVERGED}the metric {name} is {'NaN' if math.isnan(value) else 'infinite'}"
    return None


def advice(output: str) -> str:
    """How to get metrics from a run that printed this."""
    lines = [line for line in as_lines(output).splitlines() if line.strip()][-LAST_LINES:]
    shown = (
        ["Its last lines:", *(f"    {line[:200]}" for line in lines)] if lines else ["It printed nothing."]
    )
    if proposed := proposal(output):
        remedy = ["To read them, with nothing computed again, put this in the study file:", f"    {proposed}"]
    else:
        remedy = ['Have it return or print its metrics, as in print({"loss": loss}).']
    return "\n".join([*shown, *remedy])

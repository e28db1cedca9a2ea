"""Matplotlib figures as SVG to put in a page, with users' names kept as plain text."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from studies.analysis import escaping

P = ParamSpec("P")

INK, GREY, BLUE, RED = "#1d2430", "#8a93a0", "#0067a5", "#c2410c"
COLOURS = [INK, "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#7a5195", "#8c6d31", GREY]
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ablata",
    "text.parse_math": False,
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 7),
    "legend.frameon": False,
}
NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def plot(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
    """Turns a function that draws on axes into one that gives their SVG."""

    @wraps(draw)
    def svg(*args: P.args, **kwargs: P.kwargs) -> Markup:
        out = io.StringIO()
        # The browser draws the text, so a glyph that Matplotlib's font lacks is no cause for a warning.
        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings(action="ignore"):
            figure = Figure(figsize=(4.6, 2.8), layout="constrained")
            draw(figure.add_subplot(), *args, **kwargs)
            figure.savefig(out, format="svg", metadata=NO_METADATA)
        return Markup(out.getvalue()[out.getvalue().index("<svg") :])

    return svg


def label(text: str, longest: int = 48) -> str:
    text = escaping.terminal(text)
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def fit_scale(axis: Axis, low: float, high: float) -> None:
    """A log scale for positive values that span a wide range."""
    if 0 < low < high / 20:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())

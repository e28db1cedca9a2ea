"""Panels, set into a Matplotlib figure for a paper or into SVG for a page. Users' names stay plain text."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib.style
from markupsafe import Markup
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from studies.analysis import escaping
from studies.analysis.labels import Labels

INK, GREY, BLUE, RED = "#1d2430", "#7b8491", "#0067a5", "#c2410c"
# Okabe and Ito's colours for the colour-blind. Dashes and markers keep the lines apart in grey.
COLOURS = [INK, "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#7a5195", "#8c6d31", GREY]
DASHES = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2, 2))]
MARKERS = "osD^vPX*<>"
FONT_SIZE = 8
CHARACTER = 0.6 * FONT_SIZE / 72
"""About how many inches one takes."""
CJK_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "PingFang SC", "Microsoft YaHei", "Droid Sans Fallback")
STYLE = {
    "svg.hashsalt": "ablata",
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "savefig.dpi": 300,
    "font.size": FONT_SIZE,
    "font.family": ["DejaVu Sans", *(f for f in CJK_FONTS if f in font_manager.get_font_names())],
    "axes.titlesize": FONT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 7),
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
}
PAGE_WIDTH = 4.0
"""Inches. On a phone it shrinks by a tenth."""
NARROWEST = 2.1


@contextlib.contextmanager
def styled(**changes: Any) -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE, changes]):
        yield


class StyledFigure(Figure):
    """Ticks and fonts are settled only as a figure is saved, so it takes its style along."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(out := io.BytesIO(), format="png", dpi=150)
        return out.getvalue()


@dataclass(frozen=True)
class Canvas:
    """What a plot draws on."""

    axes: Axes
    width: float
    """In inches."""
    labels: Labels

    def text(self, name: str, share: float = 0.9, lines: int = 2) -> str:
        """A name or its label, folded into a share of the width."""
        text = escaping.terminal(self.labels(name))
        maths = [span for span in self.labels.maths if span in text and _can_be_set(span)]
        if not maths:
            text = _folded(text, max(int(share * self.width / CHARACTER), 6), lines)
        return escaping.around(maths, text, lambda part: part.replace("$", r"\$"))


class Panel(NamedTuple):
    title: str
    draw: Callable[[Canvas], float | None]
    """Gives the height that it needs in inches, where that isn't the usual."""
    note: str = ""
    part: str = ""
    """The data set or stage that it is about, where there are several."""


def _can_be_set(span: str) -> bool:
    try:
        MathTextParser("path").parse(span)
    except ValueError:
        return False
    return True


def _folded(text: str, width: int, most: int) -> str:
    breakable = text.replace(",", ",\t").replace("/", "/\t").replace(" failed)", "\0failed)")
    lines = [
        line.replace("\t", "").replace("\0", " ")
        for line in textwrap.wrap(breakable, width, expand_tabs=False, replace_whitespace=False)
    ]
    if len(lines) > most:
        lines = [*lines[: most - 1], "…" + text[1 - width :]]
    return "\n".join(lines)


def line_style(number: int) -> dict[str, Any]:
    colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
    return {"color": colour, "linestyle": DASHES[number % len(DASHES)], "marker": marker}


def figure(panels: Sequence[Panel], labels: Labels, width: float) -> Figure:
    """Side by side as far as they fit, above one legend."""
    rows = math.ceil(len(panels) / max(int(width / NARROWEST), 1))
    columns = math.ceil(len(panels) / rows)
    with styled():
        whole, heights = StyledFigure(layout="constrained"), []
        for at, panel in enumerate(panels, 1):
            canvas = Canvas(whole.add_subplot(rows, columns, at), width / columns, labels)
            heights.append(panel.draw(canvas) or min(0.62 * canvas.width + 0.2, 2.6))
            if panel.part:
                canvas.axes.set_title(canvas.text(panel.part, 0.8, lines=1))
        whole.set_size_inches(
            width, rows * (max(heights) + 0.2 * any(p.part for p in panels)) + _add_legend(whole, width)
        )
    return whole


def _add_legend(whole: Figure, width: float) -> float:
    """Below the plots, where it hides nothing. Gives its height."""
    # Matplotlib would pass over a name that begins with an underscore.
    entries = {line.get_gid(): line for axes in whole.axes for line in axes.lines if line.get_gid()}
    if not entries:
        return 0.0
    names = [str(name) for name in entries]
    for columns in range(min(len(names), 6), 0, -1):
        legend = whole.legend(entries.values(), names, loc="outside lower center", ncols=columns, borderpad=0)
        box = legend.get_window_extent()
        if box.width / whole.dpi < width - 0.1 or columns == 1:
            break
        legend.remove()
    for line in entries.values():
        line.set_gid(None)
    return box.height / whole.dpi + 0.1


def svg(panel: Panel, labels: Labels) -> Markup:
    out = io.StringIO()
    # The browser draws the text, so a glyph that Matplotlib's font lacks is no cause for a warning.
    # Maths needs Matplotlib's own fonts, so with any, text becomes outlines.
    fonts = {"svg.fonttype": "path" if labels.maths else "none"}
    with warnings.catch_warnings(action="ignore"), styled(**fonts):
        drawn = figure([panel], labels, PAGE_WIDTH)
        Figure.savefig(
            drawn, out, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return Markup(out.getvalue()[out.getvalue().index("<svg") :])


def fit_scale(axis: Axis, low: float, high: float, pattern: str | None = None, whole: bool = False) -> None:
    """A log scale for positive values that span a wide range. A metric's `format` can ask for percentages."""
    if pattern and pattern.endswith("%"):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:z.10g}%".replace("-", "−")))
    elif 0 < low < high / 20:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 200 * low else (1,), numticks=6))
        axis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))


def short_number(value: float) -> str:
    if value and not 1e-3 <= abs(value) < 1e5:
        digits, _, power = f"{value:.2e}".partition("e")
        return f"{float(digits):g}e{int(power)}"
    return f"{value:.5g}"

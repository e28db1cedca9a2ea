import re
import shutil
import subprocess
from itertools import combinations

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from core.errors import InputError
from studies.report.canvas import styled
from studies.results import Results
from tests import papers
from tests.commands import ablata
from tests.stores import write_study

PAPER = r"""
\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\begin{document}
\begin{table*}\centering\input{benchmark}\caption{Data sets by methods.}\end{table*}
\begin{table}\centering\input{ablation}\caption{An ablation.}\end{table}
\begin{figure}\centering\includegraphics{curves}\caption{Curves.}\end{figure}
\begin{figure}\centering\includegraphics{sensitivity}\caption{Sensitivity.}\end{figure}
Text.
\end{document}
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    path = tmp_path_factory.mktemp("store")
    for write in (papers.write_ablation, papers.write_benchmark, papers.write_sweep, papers.write_search):
        write(path)
    return Results(path)


def legible_texts(figure):
    """Fails where one overprints another, or leaves the figure."""
    drawn, draw = [], Text.draw
    with styled(), pytest.MonkeyPatch.context() as patch:
        FigureCanvasAgg(figure).draw()
        patch.setattr(Text, "draw", lambda text, renderer: drawn.append(text) or draw(text, renderer))
        figure.set_layout_engine("none")
        figure.canvas.draw()
        boxes = [
            (t.get_text(), t.get_window_extent().padded(-1))
            for t in drawn
            if t.get_text() and t.get_visible()
        ]
    assert not [(a, b) for (a, first), (b, second) in combinations(boxes, 2) if first.overlaps(second)]
    assert not [
        text for text, box in boxes if not all(figure.bbox.contains(*corner) for corner in box.corners())
    ]
    return [text for text, _ in boxes]


@pytest.mark.parametrize(
    ("study", "kind", "wanted"),
    [
        ("ablation", "differences", {r"w/o $\mathcal{L}_{aux}$", "worse", "unresolved", "0%"}),
        ("ablation", "curves", {"Full model", "without-mixup (1 failed)", "Top-1 ↑"}),
        ("benchmark", "differences", {"Ours"}),
        ("sweep", "sensitivity", {r"learning rate $\eta$", "1e-5", "0.01"}),
        ("sweep", "heatmap", {"1e-5", "0.03", "adafactor", "sgd_nesterov"}),
        ("search", "search", {"pruned", "done", "best so far"}),
        ("search", "sensitivity", {"lr"}),
    ],
)
def test_each_kind_fits_a_column_and_can_be_read(results, study, kind, wanted):
    figure = results.plot(kind, study)
    assert isinstance(figure, Figure)
    assert figure.get_figwidth() == 3.15
    assert wanted <= set(legible_texts(figure))


def test_a_heat_map_of_tiny_values_shows_their_digits(tmp_path):
    texts = legible_texts(Results(papers.write_sweep(tmp_path, scale=5e-8)).plot("heatmap"))
    assert "loss ↓, in units of 1e-8" in texts
    assert len({text for text in texts if re.fullmatch(r"\d+\.\d+", text)}) > 30


def test_lines_differ_without_colour_and_the_axis_is_log_where_that_fits(results, tmp_path):
    [axes] = results.plot("sensitivity", "sweep").axes
    assert axes.get_xscale() == "log"
    assert len({line.get_marker() for line in axes.lines}) == 5
    means = results.table("sweep", arms="optimiser=adamw,*")["mean"].to_pylist()
    assert list(axes.lines[0].get_ydata()) == means
    for values, scale in (([0, 0.1, 0.2, 0.5], "linear"), ([0, 1e-4, 1e-3, 1e-2], "symlog")):
        store = papers.write_grid(tmp_path, "s", {"decay": values}, lambda _, noise: {"v": noise})
        assert Results(store).plot("sensitivity").axes[0].get_xscale() == scale


def test_the_mean_goes_on_where_a_seed_ends_and_a_note_says_so(tmp_path):
    curves = {("a", seed): [(t, "v", seed) for t in range(end + 1)] for seed, end in enumerate([40, 6, 35])}
    store = write_study(tmp_path, "s", {"a": {seed: {"v": 1.0} for seed in range(3)}}, curves)
    mean, strokes = Results(store).plot("curves").axes[0].lines
    assert [mean.get_ydata()[step] for step in (6, 35, 36, 40)] == [1, 1, 0, 0]
    assert list(strokes.get_xdata()) == [6, 35]
    assert "end at different steps" in ablata(store, "plot", "s", "curves", "-o", tmp_path / "a.svg").stderr


def test_a_name_is_text_and_a_label_that_cannot_be_set_is_too(tmp_path):
    scores = {arm: {seed: {"v": seed * len(arm)} for seed in (0, 1)} for arm in ("a", "_$x^$", "bb")}
    store = write_study(tmp_path, "s", scores, labels={"bb": r"$\unknown$"})
    assert {r"_\$x^\$", r"\$\unknown\$"} <= set(legible_texts(Results(store).plot("differences")))


def test_a_file_is_vector_and_the_same_each_time(results, tmp_path):
    for name in ("a.pdf", "b.pdf", "a.svg", "a.png"):
        ablata(results.store, "plot", "sweep", "heatmap", "-o", tmp_path / name)
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert pdf == (tmp_path / "b.pdf").read_bytes()
    assert b"/Type3" not in pdf
    assert "<image" not in (tmp_path / "a.svg").read_text()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("study", "kind", "options", "message"),
    [
        ("ablation", "bars", {}, "choose from differences"),
        ("ablation", "heatmap", {}, "a grid of two settings"),
        ("sweep", "curves", {}, "logged by step"),
        ("sweep", "sensitivity", {"settings": "optimiser"}, "try 'lr'"),
        ("sweep", "heatmap", {"width": "8cm"}, "inches"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(results, study, kind, options, message):
    with pytest.raises(InputError, match=message):
        results.plot(kind, study, **options)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_a_two_column_paper_compiles_with_no_overfull_box(results, tmp_path):
    ticks = ["--ticks", "--difference", "--metric", "test_acc", "--spread", "sd"]
    ablata(results.store, "table", "ablation", *ticks, "-o", tmp_path / "ablation.tex")
    ablata(results.store, "table", "benchmark", "-o", tmp_path / "benchmark.tex")
    ablata(results.store, "plot", "ablation", "curves", "-o", tmp_path / "curves.pdf")
    ablata(results.store, "plot", "sweep", "sensitivity", "-o", tmp_path / "sensitivity.pdf")
    (tmp_path / "paper.tex").write_text(PAPER)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")

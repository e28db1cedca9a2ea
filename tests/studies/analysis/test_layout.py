import re
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import InputError
from studies.analysis import numerals
from studies.analysis.labels import Labels, brief
from studies.results import Results
from tests import papers
from tests.commands import ablata
from tests.stores import write_study


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store")
    papers.write_benchmark(path)
    papers.write_search(path)
    return papers.write_ablation(path)


def cells(store, *arguments):
    """The Markdown table's, by row."""
    lines = ablata(store, *arguments, "--format", "md").stdout.splitlines()
    rows = [
        [cell.strip().replace("*", "") for cell in line.split("|")[1:-1]] for line in lines if "|" in line
    ]
    return [rows[0], *rows[2:]]


def tabular(store, *arguments):
    text = ablata(store, *arguments, "--format", "latex").stdout
    return "\n".join(line for line in text.splitlines() if not line.startswith("%"))


def test_maths_passes_to_latex_from_a_label_and_from_nowhere_else(tmp_path):
    labels = {"a": r"w/o $\mathcal{L}_{x}$ & 5%", "b": "$5 or $6", "c": r"$\frac{1$", "v": r"$\alpha_1$"}
    scores = {arm: {0: {"v": 1.0}} for arm in [*"abc", r"$\beta$"]}
    store = write_study(tmp_path, "s", scores, labels=labels, baseline="b")
    for command in ("table", "compare"):
        latex = tabular(store, command, "s")
        assert r"w/o $\mathcal{L}_{x}$ \& 5\% &" in latex
        assert r"$\alpha_1$" in latex
        assert r"\$\textbackslash{}frac\{1\$" in latex
        assert r"\$\textbackslash{}beta\$" in latex
    assert r"\$5 or \$6" in tabular(store, "table", "s")
    assert cells(store, "table", "s")[1][0].startswith(r"w/o \$\\mathcal")
    assert Results(store).table()["arm"][0].as_py() == "a"


def test_a_label_stands_for_a_whole_part_of_a_name():
    labels = Labels({"lr": "η", "aux": "A", "opt=sgd": "SGD"})
    assert labels("lr=0.1,opt=sgd,without-aux,aux+lr2") == "η=0.1,SGD,without-aux,A+lr2"


@pytest.mark.parametrize("spread", ["ci", "sd", "se", "none"])
def test_the_spread_is_the_one_asked_for(tmp_path, spread):
    values = [1.0, 2.0, 4.0]
    store = write_study(tmp_path, "s", {"a": dict(enumerate({"v": v} for v in values))}, formats={"v": ".3f"})
    sd = np.std(values, ddof=1)
    width = {"ci": 4.3027 * sd / 3**0.5, "sd": sd, "se": sd / 3**0.5}.get(spread)
    assert cells(store, "table", "s", "--spread", spread)[1][1] == "2.333" + (
        f" ± {width:.3f}" if width else ""
    )


@settings(max_examples=100, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(-99, 99), st.floats(0.01, 9)), min_size=1, max_size=6), st.integers(-12, 12)
)
def test_a_column_has_one_precision_and_keeps_its_values(pairs, power):
    pairs = [(value * 10.0**power, spread * 10.0**power) for value, spread in pairs]
    numeral = numerals.for_column(*zip(*pairs, strict=True))
    shown = [re.fullmatch(r"\(?(\S+) ± ([\d.]+)\)?(e.+)?", numeral(*pair)).groups("") for pair in pairs]
    assert len({(len(a.partition(".")[2]), len(b.partition(".")[2]), e) for a, b, e in shown}) == 1
    for (value, _), (text, _, exponent) in zip(pairs, shown, strict=True):
        assert abs(float(text + exponent) - value) <= np.median([spread for _, spread in pairs]) / 10


def test_values_without_a_spread_show_no_more_digits_than_they_have():
    assert list(map(numerals.for_column([0.25, 0.5]), [0.25, 0.5])) == ["0.25", "0.50"]
    assert numerals.for_column([0.3, 0.4, 1e12], [0.01] * 3)(1e12, 2e11) == "(1.00 ± 0.20)e12"


def test_ticks_and_differences(store):
    rows = cells(
        store, "table", "ablation", "--ticks", "--difference", "--metric", "test_acc", "--spread", "none"
    )
    assert rows[0][1:] == ["mixup", "ema", "Top-1 ↑", "Δ"]
    assert [row[:3] for row in rows[1:]] == [["✓"] * 3, ["", "✓", "✓"], ["✓", "", "✓"], ["✓", "✓", ""]]
    assert rows[1][3:] == ["91.3%", "–"]
    means = Results(store).table("ablation", metrics="test_acc")["mean"].to_pylist()
    assert rows[2][4] == f"{means[1] - means[0]:+.1%}"
    alone = cells(store, "table", "ablation", "--difference", "--metric", "test_acc", "--arm", "without-aux")
    assert alone[1][2] == rows[2][4]


def test_a_format_holds_for_differences_and_effects(store):
    assert re.fullmatch(r"-3\.\d% ± 0\.\d%", cells(store, "compare", "ablation")[2][1])
    assert re.fullmatch(r"-3\.\d% ± 0\.\d%", cells(store, "effects", "ablation")[2][1])


def test_a_failure_is_in_the_table_itself_in_every_format(store):
    assert cells(store, "table", "ablation")[3][1].endswith("(1 failed)")
    assert re.search(r"without-mixup .*\(1 failed\)", ablata(store, "table", "ablation").stdout)
    assert re.search(
        r"\\rlap\{(.+?\$)\}.*\\footnotesize \1\s*1 failed", tabular(store, "table", "ablation"), re.S
    )


def test_each_data_set_has_a_column_before_their_mean_and_rank(store):
    rows = cells(store, "table", "benchmark", "--spread", "none")
    assert rows[0] == ["arm", "CIFAR-10", "svhn", "flowers", "mean", "rank ↓"]
    assert [round(float(cell.rstrip("%"))) for cell in rows[3][1:]] == [93, 98, 73, 88, 1]
    assert "diverged" in rows[2][3]
    assert [row[0] for row in cells(store, "table", "benchmark", "--transpose")[1:]] == rows[0][1:]


def test_a_pruned_trial_is_called_pruned(store):
    assert [row[1] for row in cells(store, "table", "search", "--trials")].count("pruned") == 16


@pytest.mark.parametrize(
    "arguments",
    [["table", "t.xlsx"], ["compare", "t.pdf"], ["report", "x.pdf"], ["plot", "curves", "x.docx"]],
    ids=lambda arguments: arguments[0],
)
def test_an_unknown_suffix_is_refused(store, tmp_path, arguments):
    with pytest.raises(InputError, match=r"end (the|its) name in"):
        ablata(store, arguments[0], "ablation", *arguments[1:-1], "-o", tmp_path / arguments[-1])
    assert not list(tmp_path.iterdir())


def test_short_names_show_what_differs():
    names = ["big,model.layers=2,a.x=[1,2],b.x=1", "big,model.layers=4,a.x=[1,3],b.x=2"]
    assert list(brief(names).values()) == ["layers=2,a.x=[1,2],b.x=1", "layers=4,a.x=[1,3],b.x=2"]


def test_a_notebook_shows_answers_as_tables(store, monkeypatch):
    shell = mock.MagicMock()
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    results = Results(store, "ablation")
    rows = results.compare()
    kind, show = shell.display_formatter.formatters["text/html"].for_type.call_args.args
    assert isinstance(rows, kind)
    assert "worse" in show(rows)
    assert show(rows[:1]) is None
    assert "Full model" in results._repr_html_()
    assert "Full model" in repr(results.formatted(spread="sd"))
